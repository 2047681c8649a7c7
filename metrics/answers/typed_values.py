"""What the words of a reply may mean as a JSON value of some type. The type's own validation has the last word."""

import re
from decimal import Decimal
from typing import Any

from metareason.metrics.agreement import is_worded
from metareason.metrics.answers.extract import extract_answer, last_boxed
from metareason.metrics.answers.notation import exact, latex, split, tidy, unwrap
from metareason.metrics.answers.sections import FENCE, json_values, name_key, sections_of, without_markup
from metareason.metrics.schemas import Schema, members_of, options_of, resolved

_NAME_OF_CODE = re.compile(r"(?i)\b(?:code|sql|query|script|program|function|snippet|regex|command|patch|diff)\Z")
_ONE_COMMAND = re.compile(r"(?s)(?:\$+|\\[(\[])?\s*\\(?:boxed|text\w*)\{.*\}\s*(?:\$+|\\[)\]])?\.?")
_WRAPPED = re.compile(r'"([^"\n]*)"|\*\*([^*\n]+)\*\*\.?|`([^`\n]+)`')
_BULLET = re.compile(r"(?m)^ ?(?:[-*•]|\d+[.)]) +(.+)")
_VERDICTS = {"true": True, "yes": True, "false": False, "no": False}
_COMMENT = re.compile(r"\n|[,;.:] | \(| [-–—] | (?:because|since|as) ")
_HEDGE = re.compile(r"(?i)\W*(?:or|and)\b")
_NULL = re.compile(r"(?i)null|none|n/a|not (?:given|stated|mentioned|specified|provided)")
_DENIAL = re.compile(r"(?i)\b(?:no|none|not)\b|n't\b")
_NUMERAL = re.compile(r"\d(?:[\d,./:]*\d)?(?:e-?\d+)?")
# A number is the value if it opens the text, or a verb gives it. Any other is only mentioned.
_BEFORE_A_VALUE = re.compile(
    r"(?i)(?:\A|\b(?:is|are|was|were|be|equals?|makes?|gives?|gets?|has|have|costs?|totals?|comes? to|needs?) )"
    r"\W*(?:(?:about|around|approximately|exactly|(?-i:[A-Z]{1,3}))\b)?\W*\Z"
)
_LIST_OPENS = re.compile(r"(?:\A|[:\n{`])[\s*$]*\\?\[")
_SEVERAL_LISTS = re.compile(r"\[[^\[\]]*\]\s*,\s*\[")


class Reader:
    """Reads values of the parts of one schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def is_text(self, part: Schema) -> bool:
        """Whether any text is a value of this part."""
        part = resolved(part, self.schema)
        is_plain = part.get("type") == "string" and not options_of(part) and "format" not in part
        members = members_of(part)
        is_decimal = any(member.get("type") == "number" for member in members)
        return is_plain or (any(map(self.is_text, members)) and not is_decimal)

    def readings(self, said: str, part: Schema) -> list[Any]:
        """What the text that was given for a value may mean, most literal first."""
        part = resolved(part, self.schema)
        kind = part.get("type")
        if members := members_of(part):
            nulls_first = sorted(members, key=lambda member: (member.get("type") != "null", self.is_text(member)))
            about = {key: part[key] for key in ("title", "description") if key in part}
            return [reading for member in nulls_first for reading in self.readings(said, about | member)]
        if options := options_of(part):
            return _chosen(said, {str(each): each for each in options})
        if kind == "null":
            return [None] if _NULL.fullmatch(_bare(_COMMENT.split(said)[0])) else []
        if kind == "boolean":
            return _chosen(said, _VERDICTS)
        if kind in ("integer", "number"):
            return _numbers(said)
        if kind == "string":
            text = _text(said, part.get("title", ""))
            is_formatted = "format" in part or "pattern" in part
            return [text, _bare(said), _bare(_COMMENT.split(said)[0])] if is_formatted else [text]
        in_json = self.in_json(said, part)
        if kind == "array":
            lists = [value for value in in_json if isinstance(value, list)]
            return self._listed(said, part) if _BULLET.match(said) or not lists else lists
        # Some types, such as `dspy.Code`, are objects that validate from text.
        return [*in_json, *self.labelled(said, part), _text(said, "")]

    def in_json(self, said: str, part: Schema) -> list[Any]:
        """The JSON values in a text. An object with none of the fields is left out, or their defaults would pass it."""
        if part.get("type") == "array" and (_SEVERAL_LISTS.match(said) or not _LIST_OPENS.search(said)):
            return []  # These brackets are citations.
        fields = part.get("properties", {}).keys()
        values = [self.fitted(value, part) for value in json_values(said)]
        return [value for value in values if not fields or value == {} or (isinstance(value, dict) and fields & value)]

    def labelled(self, said: str, part: Schema, *, anywhere: bool = False) -> list[Any]:
        """The object whose fields stand under their labels, if there are any."""
        fields = part.get("properties")
        if not fields:
            return []
        texts = [name for name, field in fields.items() if self.is_text(field)]
        found = sections_of(said, list(fields), texts, anywhere=anywhere).outputs
        bodies = {name: body.rstrip(",;| ") if anywhere else body for name, body in found.items()}
        values = {name: self.fitted(body, fields[name], raw=True) for name, body in bodies.items()}
        nullable = [name for name in part.get("required", ()) if {"type": "null"} in members_of(fields[name])]
        return [dict.fromkeys(nullable) | values] if values else []

    def fitted(self, value: Any, part: Any, *, raw: bool = False) -> Any:
        """A JSON value with its keys and its items spelled as the type wants them. `raw` text may hold markup."""
        part = resolved(part, self.schema)
        if isinstance(value, str) and (raw or not self.is_text(part)) and part:
            return next(iter(self.readings(value, part)), value)
        kinds = [resolved(member, self.schema) for member in members_of(part) if member.get("type") != "null"]
        part = kinds[0] if len(kinds) == 1 else part
        if isinstance(value, dict):
            fields = part.get("properties", {})
            names = {name_key(name): name for name in fields}
            renamed = {key if key in fields else names.get(name_key(key), key): item for key, item in value.items()}
            other = part.get("additionalProperties")
            return {key: self.fitted(item, fields.get(key, other)) for key, item in renamed.items()}
        if isinstance(value, list):
            return [self.fitted(item, part.get("items")) for item in value]
        return str(value) if type(value) in (int, Decimal) and part.get("type") == "string" else value

    def _listed(self, said: str, part: Schema) -> list[Any]:
        """A list that is written as bullets, as lines, or with commas."""
        is_denial = is_worded(said) and "\n" not in said and _DENIAL.search(said)
        if is_denial or _NULL.fullmatch(_bare(said)):
            return [[]]
        plain = without_markup(said.partition("\n\n")[0]).removesuffix(".")
        plain = re.sub(r"(?s)\A[\[{(](.*)[]})]\Z", r"\1", plain).strip()
        first_list = re.split(r"\n\n(?=[^\W\d])", said[first.start() :])[0] if (first := _BULLET.search(said)) else ""
        items = _BULLET.findall(first_list) or (plain.splitlines() if "\n" in plain else split(",", plain))
        return [[self.fitted(item.strip(", "), part.get("items"), raw=True) for item in items]] if plain else []


def _bare(said: str) -> str:
    bare = without_markup(last_boxed(said) or said).strip("*`\"'“”. \n")
    return re.sub(r"\A<(.+)>\Z", r"\1", bare)


def _chosen(said: str, options: dict[str, Any]) -> list[Any]:
    """The option that a text is, or opens with before a comment. A hedge between two is no choice."""
    if said in options:
        return [options[said]]
    bare = _bare(fenced["code"] if (fenced := FENCE.match(said)) else said)
    opening, *rest = _COMMENT.split(bare, maxsplit=1)
    keys = set(map(name_key, options))
    is_hedged = rest and (_HEDGE.match(rest[0]) or name_key(_bare(_COMMENT.split(rest[0])[0])) in keys)
    for word in [bare] if is_hedged else [bare, _bare(opening)]:
        for key in (str, lambda text: text.casefold().rstrip("."), name_key):
            if found := [value for option, value in options.items() if key(option) == key(word)]:
                return found if len(found) == 1 else []
    return []


def _numbers(said: str) -> list[Any]:
    """The number that the first line gives: alone, before a unit or a comment, after a verb, or as a result."""
    line = without_markup(last_boxed(said) or said).partition("\n")[0]
    numerals = list(_NUMERAL.finditer(line))
    if numerals and "=" not in line and "\\" not in line:
        given = [each for each in numerals if _BEFORE_A_VALUE.search(line[: each.start()])]
        if not given or _HEDGE.match(line, given[0].end()):
            return []
        later = [each.start() for each in numerals if each.start() > given[0].start()]
        line = _COMMENT.split(line[: later[0]] if later else line)[0] if given[0] is numerals[0] else line
    short = re.sub(r"(?<=\d),(?=\d{3}\b)", "", extract_answer(unwrap(line)) or "")
    number = exact(latex(tidy(short).lstrip("$")))
    return [] if number is None else [int(number) if number.denominator == 1 else float(number)]


def _text(said: str, title: str) -> str:
    """A text without what is wrapped round the whole of it. Of code, the block alone, with no fence."""
    if _ONE_COMMAND.fullmatch(said):
        said = last_boxed(said) or said
        said = said if FENCE.search(said) else re.sub(" +", " ", without_markup(said))
    blocks = list(FENCE.finditer(said))
    if blocks and _NAME_OF_CODE.search(title):
        return max((block["code"] for block in blocks), key=len).strip("\n").rstrip()
    if len(blocks) == 1:
        before, after = said[: blocks[0].start()].strip(), said[blocks[0].end() :].strip()
        if not after and (not before or (before.endswith(":") and "\n" not in before)):
            return blocks[0]["code"].strip("\n").rstrip()
    wrapped = _WRAPPED.fullmatch(said)
    return wrapped[wrapped.lastindex or 0] if wrapped else said
