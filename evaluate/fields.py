"""Comparing a program's outputs with an example's fields of the same names."""

import functools
import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from metareason.metrics import Grade, MathTask, Task
from metareason.metrics.scoring import grade_answer
from metareason.metrics.typed import TypedTask
from metareason.programs.core.result import text_or_none


class FieldsTask(Task):
    """The answer is a JSON object. Each of the `fields` has a task and a score of its own, and all must be right."""

    kind: Literal["fields"] = "fields"
    fields: tuple[tuple[str, TypedTask | MathTask], ...]

    def extract(self, text: str) -> str | None:
        return text

    def is_blank(self, answer: str | None) -> bool:
        return not answer

    def grade(self, gold: str, answer: str | None) -> Grade:
        if self.is_blank(answer):
            return Grade.NO_ANSWER
        grades = set(self._grades(gold, answer).values())
        if grades & {Grade.WRONG, Grade.NO_ANSWER}:
            return Grade.WRONG
        return Grade.UNGRADABLE if Grade.UNGRADABLE in grades else Grade.RIGHT

    def scores(self, gold: str, answer: str | None) -> dict[str, float]:
        # The suffix keeps a field's name from being taken for another column of the results.
        return {f"{name}_right": float(grade is Grade.RIGHT) for name, grade in self._grades(gold, answer).items()}

    def _grades(self, gold: str, answer: str | None) -> dict[str, Grade]:
        expected, given = _object_in(gold), _object_in(answer)
        grades = {}
        for name, task in self.fields:
            if name not in expected:
                grades[name] = Grade.UNGRADABLE
            elif name not in given:
                grades[name] = Grade.NO_ANSWER
            elif expected[name] == given[name]:
                grades[name] = Grade.RIGHT
            else:
                grades[name] = grade_answer(task, None, as_text(expected[name]), as_text(given[name]))
        return grades


def field_task(name: str, gold: Any, annotation: Any, math: MathTask) -> TypedTask | MathTask:
    """The task that compares one field: by the type that a signature declares, or else by its gold value's type.

    A field named `answer` that holds text or a number is mathematics.
    """
    shape: Any = set if isinstance(gold, set | frozenset) else type(as_json(gold))
    if name == "answer" and (annotation or shape) in (str, int, float):
        return math
    try:
        return _typed_task(annotation or shape)
    except (PydanticUserError, TypeError, ValueError):  # The type has no JSON schema.
        return _typed_task(shape)


def spell(task: Task, values: Mapping[str, Any]) -> str | None:
    """Outputs, or gold fields, as the one text that a record keeps and the task grades."""
    if isinstance(task, FieldsTask):
        return as_text(dict(values))
    (value,) = values.values()
    return text_or_none(as_text(value) if isinstance(task, TypedTask) else value)


def as_text(value: Any) -> str:
    """Text as it stands, and any other value as JSON."""
    plain = as_json(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def as_json(value: Any) -> Any:
    """Any value as one that JSON can hold, and that is the same in every process."""
    if isinstance(value, str):
        return value if type(value) is str else to_jsonable_python(value)
    if isinstance(value, set | frozenset):
        return sorted(map(as_json, value), key=str)
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if hasattr(value, "__next__"):  # Reading it would use it up.
        return type(value).__name__
    try:
        return to_jsonable_python(value, bytes_mode="base64", fallback=_plain_form)
    except ValueError:  # It refers to itself.
        return type(value).__name__


def _plain_form(value: Any) -> Any:
    for method in ("tolist", "toDict", "to_dict"):  # NumPy's, DSPy's and pandas's.
        if hasattr(value, method):
            return getattr(value, method)()
    if " at 0x" not in str(value):  # An address in memory differs on every run.
        return str(value)
    public = {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
    return public or type(value).__name__


@functools.lru_cache(maxsize=256)
def _typed_task(annotation: Any) -> TypedTask:
    schema = json.dumps(TypeAdapter(annotation).json_schema())
    return TypedTask(json_schema=schema).validated_as(annotation)


def _object_in(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
