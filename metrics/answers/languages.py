"""Replies in other languages: their word for "answer", and their ways of writing numbers."""

import re
import unicodedata

ANSWER_IS = (
    r"\b(?:(?:end)?antwort|réponse|respuesta|resposta|risposta|antwoord|odpowiedź|ответ|cevap|jawaban|đáp án)"
    r"(?: (?:finale?|correcte|correc?ta|corretta))?[*_]{0,2}"
    r"(?: (?:ist|lautet|est|es|é|è|is|to|adalah|là)\b ?:?| ?[:：—])"
    r"|(?:答案|答え|정답|उत्तर)[*_]{0,2}(?:(?:是|为|為|は|은) ?[:：]?| ?[:：])|答[:：]"
)
_ENGLISH = re.compile(r"(?i)\b(?:the|is|are|of|and|we|answer|has|have|that|with|for)\b")
# Common words of the languages that write 4,5 for four and a half.
_COMMA_LANGUAGES = re.compile(
    r"(?i)\b(?:der|die|das|ist|sind|und|ein|eine|sie|es|antwort|ergebnis|beträgt|kostet|bleiben"
    r"|le|la|les|il|elle|est|sont|une|donc|réponse|résultat|reste|el|los|las|una|por|que|respuesta|resultado|quedan"
    r"|é|são|uma|resposta|è|sono|risposta|het|een|zijn|antwoord|jest|wynosi|odpowiedź|cevap|adalah|jawaban|là"
    r"|[а-яё]{2,})\b"
)
_JOINING_WORDS = {
    "or": r"\b(?:oder|ou|oppure|или)\b|或者?|または",
    "and": r"\b(?:und|et|и)\b|(?<=[\d$} ])和(?=[\d$\\ -])",
}
_UNSPACED = "[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]"  # Japanese, Chinese and Korean.
_PUNCTUATION = str.maketrans({"。": ".\n", "।": ".\n", "，": ", ", "、": ", ", "：": ": ", "٫": "."})
# A pair in brackets, as in (1,2), is matched only so that it is left alone.
_COMMA_NUMBER = re.compile(
    r"(?:(?<!\\)[(\[]|\\\{)[-\d,. ]{1,80}(?:[)\]]|\\\})"
    r"|(?<![\d.,])(?P<whole>[1-9]\d{0,2}(?:\.\d{3}){1,6}|\d{1,30})(?:(?:,|\{,\})(?P<decimals>\d{1,30}))?(?![.,]?\d)"
)


def _with_point(number: re.Match[str]) -> str:
    if not number["whole"]:
        return number[0]
    return number["whole"].replace(".", "") + (f".{number['decimals']}" if number["decimals"] else "")


def in_english_notation(text: str) -> str:
    """The text with its numbers, punctuation, "and" and "or" as English has them."""
    if not text.isascii():
        text = re.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.digit(digit[0])), text).translate(_PUNCTUATION)
        text = re.sub(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))", "", text)
    commas = len(_COMMA_LANGUAGES.findall(text)) > len(_ENGLISH.findall(text))
    if commas and not re.search(r"\d\.(?:\d\d?|\d{4,})(?!\d)|\b0\.\d", text):  # Models often keep the point anyway.
        text = _COMMA_NUMBER.sub(_with_point, text)
    if commas or re.search(_UNSPACED, text):
        for english, pattern in _JOINING_WORDS.items():
            text = re.sub(rf" ?(?:{pattern}) ?", f" {english} ", text)
    return re.sub(rf"(?<={_UNSPACED})(?=[-\w$\\])(?!{_UNSPACED})|(?<=[0-9a-zA-Z$%])(?={_UNSPACED})", " ", text)
