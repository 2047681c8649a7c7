"""Showing each call the training rows that are nearest to its inputs."""

import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import dspy
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from metareason.programs.core.nearest import Embedder, TextIndex, plain_words

Row = Mapping[str, Any]


class NearestExamples:
    """Training rows, each a demonstration. It never changes, so predictors and their copies share it.

    Attributes:
        inputs: The fields by which rows are compared.
        count: The most rows that a call is shown.
        most_chars: The most characters of those rows together. A row that does not fit is left out, never cut.
    """

    def __init__(
        self, rows: Sequence[Row], inputs: Sequence[str], count: int, most_chars: int, embedder: Embedder | None = None
    ) -> None:
        self.rows, self.inputs, self.count, self.most_chars = list(rows), list(inputs), count, most_chars
        self.index = TextIndex([text_of(row, self.inputs) for row in rows], embedder)

    def __deepcopy__(self, memo: dict[int, Any]) -> "NearestExamples":
        return self

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of all that decides what a call is shown."""
        embedder = getattr(self.index.embedder, "model", self.index.embedder)
        ranked_by = embedder if isinstance(embedder, str) else getattr(embedder, "__name__", type(embedder).__name__)
        return hashlib.sha256(
            _as_json([self.rows, self.inputs, self.count, self.most_chars, ranked_by]).encode(errors="replace")
        ).hexdigest()

    def nearest(self, inputs: Row) -> list[Row]:
        """The demonstrations for a call, with the nearest last. The problem itself is never among them."""
        query = text_of(inputs, self.inputs)
        itself = plain_words(query)
        found: list[Row] = []
        for place, _ in self.index.nearest(query):
            if len(found) == self.count:
                break
            if plain_words(self.index.texts[place]) != itself:
                found.append(self.rows[place])
        shown, room = [], self.most_chars
        for row in found:
            size = size_of(row)
            if size <= room:
                shown.append(row)
                room -= size
        return shown[::-1]


class ExamplePredict(dspy.Predict):
    """A predictor that adds the nearest of its `examples`, if it has any, to its demonstrations."""

    examples: NearestExamples | None = None

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return super().forward(**self._with_demos(inputs))

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        return await super().aforward(**self._with_demos(inputs))

    def _with_demos(self, inputs: dict[str, Any]) -> dict[str, Any]:
        if self.examples is None or "demos" in inputs:
            return inputs
        fields = self.signature.fields
        rows = self.examples.nearest(inputs)
        nearest = [
            dspy.Example({name: as_typed(value, fields.get(name)) for name, value in row.items()}) for row in rows
        ]
        return inputs | {"demos": [*self.demos, *nearest]}


def give_examples(predictor: dspy.Predict, examples: NearestExamples) -> None:
    """Make any predictor show these examples. It stays the same object, since a user's module may refer to it."""
    kind = type(predictor)
    if kind is dspy.Predict:
        predictor.__class__ = ExamplePredict
    elif not issubclass(kind, ExamplePredict):
        predictor.__class__ = type(kind.__name__, (kind, ExamplePredict), {"__module__": kind.__module__})
    predictor.examples = examples


def examples_of(predictor: dspy.Predict) -> NearestExamples | None:
    """The rows of which a predictor is shown the nearest, if it has any."""
    return predictor.examples if isinstance(predictor, ExamplePredict) else None


def size_of(row: Row) -> int:
    """The characters of a demonstration."""
    return len(text_of(row, [name for name in dict(row) if name not in ("augmented", "task")]))


def text_of(row: Row, fields: Sequence[str]) -> str:
    """The values of these fields as one text."""
    values = (row[name] for name in fields if row.get(name) is not None)
    return "\n".join(value if isinstance(value, str) else _as_json(value) for value in values)


def _as_json(value: Any) -> str:
    return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)


def as_typed(value: Any, field: Any) -> Any:
    """A JSON value as the field's own type, such as a Pydantic model, if that loses nothing."""
    if field is None or field.annotation is str:
        return value
    try:
        typed = TypeAdapter(field.annotation).validate_python(value)
    except (ValidationError, PydanticUserError):
        return value
    return typed if json.dumps(to_jsonable_python(typed)) == json.dumps(value) else value
