"""Answers that are values of a Python type, as a user's own signature declares them."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import PrivateAttr, TypeAdapter, field_validator
from pydantic_core import SchemaError, to_jsonable_python

from metareason.metrics.answers.equality import Grade, as_text, equivalent
from metareason.metrics.answers.extract import extract_answer, last_boxed, stated_answer
from metareason.metrics.answers.notation import exact, latex, split, tidy, unwrap
from metareason.metrics.answers.replies import strip_thinking
from metareason.metrics.schemas import type_of
from metareason.metrics.tasks import Task

_MARKUP = re.compile(r"\\text\w*\{([^{}]*)\}|\\(?:left|right)\b|\\(?=[{}_%$&# ])")
_CODE_BLOCK = re.compile(r"(?s)```(?:json)?\s*(.*?)```")
_UNREAD = object()


class TypedTask(Task):
    """The answer is a value of one type, written as JSON or, if it is text, as it stands. Equal values vote together.

    Attributes:
        json_schema: The type, in a form that can be stored.
        asked: What the answer is, in words.
    """

    kind: Literal["typed"] = "typed"
    json_schema: str
    asked: str = "the answer"
    _type: Any = PrivateAttr(default=None)

    @field_validator("json_schema")
    @classmethod
    def _check_schema(cls, schema: str) -> str:
        try:
            _adapter(None, schema)
        except (TypeError, LookupError, AttributeError, RuntimeError, NameError, SchemaError) as error:
            raise ValueError(f"it is not the schema of a type: {error}") from None
        return schema

    @classmethod
    def of(cls, annotation: Any, asked: str) -> Self:
        """The task of this type, whose own validators then apply too."""
        task = cls(json_schema=json.dumps(TypeAdapter(annotation).json_schema()), asked=asked)
        task._type = annotation
        return task

    @property
    def answer_hint(self) -> str:
        schema = json.loads(self.json_schema)
        forms = {"string": "plain text", "integer": "a whole number", "number": "a number", "boolean": "true or false"}
        if "enum" in schema:
            form = f"one of {', '.join(map(str, schema['enum']))}"
        else:
            form = forms.get(schema["type"], "") if schema.keys() == {"type"} else ""
        form = form or f"plain JSON that fits this schema: {self.json_schema}"
        return f"The final answer is {self.asked}, as {form}."

    def value(self, answer: str) -> Any:
        """The value that an answer spells. Raises `ValueError` if it spells none of the type."""
        adapter, schema = _adapter(self._type, self.json_schema), json.loads(self.json_schema)
        for reading in _readings(answer, schema):
            with suppress(ValueError):
                return adapter.validate_python(reading)
        raise ValueError(f"{answer!r:.60} is not of the type that is asked for.")

    def spell(self, value: Any) -> str:
        """The one answer that stands for a value."""
        plain = to_jsonable_python(sorted(value, key=str) if isinstance(value, set | frozenset) else value)
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)

    def extract(self, text: str) -> str | None:
        text = strip_thinking(text or "")
        stated = last_boxed(text) or stated_answer(text)
        is_prose = '"array"' in self.json_schema and not text.startswith(("[", "{"))  # It would pass for one item.
        # A stated answer of the wrong type is no answer, unless it only points to a block of JSON.
        for said in [stated, *_CODE_BLOCK.findall(text)[-1:], None if stated or is_prose else text]:
            if said and (value := self._read(said)) is not _UNREAD:
                return self.spell(value)
        return None

    def is_blank(self, answer: str | None) -> bool:
        return not as_text(answer).strip()

    def violation(self, answer: str | None) -> str | None:
        return "It is not of the type that is asked for." if self._read(as_text(answer)) is _UNREAD else None

    def grade(self, gold: str, answer: str | None) -> Grade:
        if self.is_blank(answer):
            return Grade.NO_ANSWER
        wanted, given = self._read(gold), self._read(as_text(answer))
        if wanted is _UNREAD:
            return Grade.UNGRADABLE
        if isinstance(wanted, str) and isinstance(given, str) and "enum" not in json.loads(self.json_schema):
            wanted, given = wanted.casefold(), wanted.casefold() if equivalent(wanted, given) else given.casefold()
        return Grade.RIGHT if wanted == given else Grade.WRONG

    def _read(self, answer: str) -> Any:
        try:
            return self.value(answer)
        except (ValueError, RecursionError):
            return _UNREAD


def _readings(answer: str, schema: dict[str, Any]) -> list[Any]:
    """What an answer may mean, most literal first."""
    if "anyOf" in schema:
        kinds = sorted(schema["anyOf"], key=lambda each: each.get("type") != "null")
        return [reading for each in kinds for reading in _readings(answer, each)]
    text = _MARKUP.sub(lambda markup: markup[1] or "", answer).strip()
    kind, word = schema.get("type"), text.strip("*`\"'. ")
    if "enum" in schema:
        return [each for each in schema["enum"] if str(each).casefold() == word.casefold()]
    if kind == "null":
        return [None] if word.lower() in ("null", "none") else []
    if kind == "string":
        return [re.sub(r'\A"([^"]*)"\Z', r"\1", text)]
    if kind == "boolean":
        return [word]
    # A box takes the place of an object's outer braces.
    for body in [text] if kind in ("integer", "number", "array") else [text, f"{{{text}}}"]:
        with suppress(ValueError):
            return [json.loads(f"[{body}]" if kind == "array" and not body.startswith("[") else body)]
    if kind == "array":
        items = [_readings(item, schema.get("items", {})) for item in split(",", re.sub(r"\A[\[{(]|[]})]\Z", "", text))]
        return [[item[0] for item in items]] if all(items) else []
    short = re.sub(r"(?<=\d),(?=\d{3}\b)", "", extract_answer(unwrap(answer)) or "")
    number = exact(latex(tidy(short).lstrip("$")))
    return [] if number is None else [int(number) if number.denominator == 1 else float(number)]


@lru_cache(maxsize=256)
def _adapter(annotation: Any, schema: str) -> TypeAdapter[Any]:
    return TypeAdapter(annotation or type_of({**json.loads(schema)}))
