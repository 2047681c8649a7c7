"""Telling a refusal or a denial from an answer. "No solution" and "cannot be determined" are answers."""

import re

_NON_ANSWER = re.compile(
    r"(?i)\W*(?:n/a|(?-i:NA)|n\.a|null|nan|tbd|todo|idk|unknown|unsure|unclear|not (?:sure|available|applicable)"
    r"|no (?:final )?(?:answer|idea)(?: (?:found|given|provided))?|skip(?:ped)?|abstain|sorry|[lc]?dots)\W*"
)
_TO_ANSWER = r"(?:solve|answer|determine|help|assist|provide|give|find|compute|calculate|work out|complete|tell|say)"
_REFUSAL = re.compile(
    r"(?i)(?:\bI(?: can ?not| can't| could not| couldn't| won't be able to|(?: am|'m| was) (?:unable|not able) to)"
    rf"|^\W*(?:unable to|cannot|can't)) (?:\w+ly )?{_TO_ANSWER}\b"
    r"(?!.{0,40}\b(?:by|using|directly|any (?:error|mistake|other)s?)\b)"
    r"|\bI (?:do not|don't) (?:know(?: the answer| how to solve \w+)?\W*$|have enough information)"
    r"|\bI(?: am|'m) not sure(?: how to (?:solve|answer|proceed)\b|\W*$)|\bI have no idea\b"
    r"|\bI(?:'ll| will| must| have to| choose to)? (?:abstain|give up|decline|skip this (?:one|question))\b"
    r"|\bI (?:(?:should|will|would rather) not|don't want to) guess\b"
    r"|\b(?:please|(?:could|can) you|if you can) (?:provide|share|clarify)\b"
)
_OPENING, _CLOSING = r"(?:\\boxed|[ *$\\({\[]){0,9}", r"[*$\\)}\]%]{0,9}"
_IS_NOT = r"(?:(?:is|was|'s|would|could|should|must)(?: \w+ly)? ?n[o']t|can ?not|can't)(?: \w+ly)?(?: be)?"
_IS_NOT_THE_ANSWER = rf"(?: [a-z]+)? {_IS_NOT} (?:the|my|our) (?:final |correct |right )?answer\b"
_NOT_THE_ANSWER = re.compile(rf"(?i) ?{_CLOSING}{_IS_NOT_THE_ANSWER}")
_ONLY_A_DENIAL = re.compile(rf"(?i)(?:\S{{1,40}}{_IS_NOT_THE_ANSWER}|the answer {_IS_NOT} [-$]?\d\S{{0,40}})\.?")
_ANSWER_IS_NOT = re.compile(rf"(?i)\banswer {_IS_NOT}{_OPENING}\Z")
_IS_WRONG = re.compile(
    rf"(?i) ?{_CLOSING} (?:(?:is|was) (?:the )?(?:wrong|incorrect)|{_IS_NOT} (?:correct|right|it))(?: answer)?(?! \w)"
)
_OPENS_CLAUSE = re.compile(rf"(?i)(?:^|[.,;:!\n]|\b(?:so|but|that|answer(?: of)?)){_OPENING}\Z")
_NOT = re.compile(rf"(?i)(?:\bnot|n't|cannot)(?: be)?{_OPENING}\Z")


def is_denied(text: str, start: int, end: int, *, stated: bool = False) -> bool:
    """Whether the text says that the value at `start:end` is not the answer.

    A bare "not" is enough, unless the value has been `stated` as the answer: "The remainder is not 0" may follow a 0.
    """
    before, after = (words.replace("’", "'") for words in (text[max(0, start - 60) : start], text[end : end + 60]))
    if _NOT_THE_ANSWER.match(after) or (_IS_WRONG.match(after) and _OPENS_CLAUSE.search(before)):
        return True
    return bool((_ANSWER_IS_NOT if stated else _NOT).search(before))


def is_refusal(text: str) -> bool:
    """Whether a short answer or a sentence declines to answer, and offers no guess."""
    text = text.replace("’", "'")
    if _NON_ANSWER.fullmatch(text) or _ONLY_A_DENIAL.fullmatch(text):
        return True
    refusal = _REFUSAL.search(text)
    return bool(refusal and not re.search(r"\b(?:but|however|though)\b.*\d", text[refusal.end() :][:300]))
