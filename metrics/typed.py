"""Answers that are values of a Python type, as a user's own signature declares them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import PrivateAttr, TypeAdapter, ValidationError, field_validator
from pydantic_core import SchemaError, to_jsonable_python

from metareason.metrics.agreement import compared_part, free_fields, is_prose, leaves, worded_fields
from metareason.metrics.answers.equality import Grade, as_text
from metareason.metrics.answers.extract import last_boxed, last_line, stated_answer
from metareason.metrics.answers.replies import strip_thinking
from metareason.metrics.answers.sections import FENCE, Sections, json_values, label, name_key, sections_of
from metareason.metrics.answers.typed_values import Reader
from metareason.metrics.checks.quotations import given
from metareason.metrics.schemas import Schema, describe, labels_in, resolved, type_of
from metareason.metrics.steps import StepCheck
from metareason.metrics.tasks import Task

_UNREAD = object()
_START_OF_DATA = re.compile(r'(?m)^.*\\boxed|```|[{\[]\s*"')
_REASONING_LABEL = re.compile(r"(?i)\A[*#\s]*reasoning\**:\**\s*")
_REASONING_LINE = re.compile(rf"{_REASONING_LABEL.pattern}.*\s*")


class TypedTask(Task):
    """The answer is a value of one type, spelled as JSON or, if it is text, as it stands. Equal values vote together.

    Its problem is only the inputs. The `instructions` and the form of the outputs open every prompt instead.

    Attributes:
        json_schema: The type, in a form that can be stored.
        outputs: The names of the outputs. If there are several, the value is an object of them.
        instructions: The user's own words on what to do.
        turns: The conversation before this problem, as pairs of inputs and reply.
        unvoted: The fields that a vote leaves out. Only `voting_on` sets it.
        asked: What the answer is, in the records of release 0.3.
    """

    kind: Literal["typed"] = "typed"
    json_schema: str
    outputs: tuple[str, ...] = ("answer",)
    instructions: str = ""
    turns: tuple[tuple[str, str], ...] = ()
    unvoted: frozenset[str] | None = None
    asked: str = ""
    _type: Any = PrivateAttr(default=None)

    @field_validator("json_schema")
    @classmethod
    def _check_schema(cls, schema: str) -> str:
        try:
            _adapter(None, schema)
        except (TypeError, LookupError, AttributeError, RuntimeError, NameError, SchemaError, re.error) as error:
            raise ValueError(f"it is not the schema of a type: {error}") from None
        return schema

    def validated_as(self, annotation: Any) -> Self:
        """The task with the user's own type behind its schema, so that its classes and validators apply."""
        task = self.model_copy()
        task._type = annotation
        return task

    @property
    def forms(self) -> dict[str, str]:
        """The type of each output in words, by its label."""
        return {label(name): describe(part, self._reader.schema) for name, part in self._parts.items()}

    @property
    def answer_hint(self) -> str:
        wanted = "; ".join(f'"{name}:" and then {form}' for name, form in self.forms.items())
        return f"{self.instructions}\nThe final answer is {wanted}.".strip()

    def pose(self, problem: str) -> str:
        return problem.removesuffix(f"\n{self.answer_hint}")

    def value(self, answer: str) -> Any:
        """The value that an answer spells. Raises `ValueError` if it spells none of the type."""
        reader = self._reader
        is_verbatim = reader.is_text(reader.schema) and answer != "null"
        return self._first_valid([answer] if is_verbatim else self._spelled_readings(answer))[1]

    def spell(self, value: Any) -> str:
        """The one answer that stands for a value."""
        plain = to_jsonable_python(sorted(value, key=str) if isinstance(value, set | frozenset) else value)
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)

    def write(self, outputs: Mapping[str, Any]) -> str:
        """These outputs in the form that a reply is asked to give them."""
        spelled = {name: self.spell(outputs[name]) for name in self.outputs if name in outputs}
        return "\n".join(f"{label(name)}:" + ("\n" if "\n" in text else " ") + text for name, text in spelled.items())

    def write_answer(self, answer: str) -> str:
        """The outputs that an answer spells, in the same form. It is empty if the answer is no object of several."""
        if len(self.outputs) == 1:
            return self.write({self.outputs[0]: answer})
        return self.write(json_object(answer))

    def extract(self, text: str) -> str | None:
        try:
            reading, value = self._first_valid(self._readings(strip_thinking(text or "")))
        except ValueError:
            return None
        # An answer is validated each time that it is read, and a validator may change a value each time.
        answer = self.spell(value)
        return (answer if self._read(answer) == value else self.spell(reading)) or None

    def why_unread(self, text: str) -> str:
        """Why a reply gives no value of the type."""
        try:
            self._first_valid(self._readings(strip_thinking(text)))
        except ValueError as error:
            return str(error)
        return "it is empty"

    def reasoning_in(self, reply: str) -> str:
        """What a reply says before its outputs, without any label."""
        return _REASONING_LABEL.sub("", self._working_in(reply))

    def _working_in(self, reply: str) -> str:
        """What a reply says before its outputs."""
        working, outputs = self._sections(reply)
        if outputs:
            return working
        if self._is_text and self._stated_text(reply) is None:
            return ""
        return _START_OF_DATA.split(reply, maxsplit=1)[0].rstrip()

    def has_outputs(self, reply: str) -> bool:
        """Whether a reply sets its outputs apart, under their labels or in a box."""
        return bool(self._sections(reply).outputs or last_boxed(reply))

    def check_working(self, problem: str, working: str) -> StepCheck:
        """The outputs are the user's own data, so only a lone number is ever checked or rewritten with the working."""
        with given(problem, self.instructions, *(inputs for inputs, _ in self.turns), any_layout=True):
            if self._reader.schema.get("type") in ("integer", "number"):
                return super().check_working(problem, working)
            return self.check_step(self._working_in(working))

    def is_blank(self, answer: str | None) -> bool:
        return not as_text(answer).strip()

    def violation(self, answer: str | None) -> str | None:
        return "It is not of the type that is asked for." if self._read(as_text(answer)) is _UNREAD else None

    def grade(self, gold: str, answer: str | None) -> Grade:
        """Sentences in the gold answer are not compared, unless they are all there is. Nor is an output it lacks."""
        if self.is_blank(answer):
            return Grade.NO_ANSWER
        wanted, found = self._read(gold), self._read(as_text(answer))
        if found is _UNREAD:
            return Grade.UNGRADABLE if wanted is _UNREAD else Grade.WRONG
        labelled = json_object(gold) if len(self.outputs) > 1 else {}
        if labelled:
            wanted = self._read(json.dumps(json_object(as_text(answer)) | labelled))
        if wanted is _UNREAD:
            return Grade.UNGRADABLE
        left_out = worded_fields(wanted, self.labels)
        graded = compared_part({name: dict(wanted).get(name) for name in labelled} or wanted, self.labels, left_out)
        if not graded:
            left_out = set()
        is_equal = compared_part(wanted, self.labels, left_out) == compared_part(found, self.labels, left_out)
        return Grade.RIGHT if is_equal else Grade.WRONG

    def voting_on(self, answers: Sequence[str]) -> Self:
        """The task whose `same` compares only the fields on which these answers can agree."""
        return self.model_copy(update={"unvoted": frozenset(self._free_fields(self._values(answers)))})

    def can_agree(self, answers: Sequence[str]) -> bool:
        """Whether these answers hold anything to vote on. Before the first, whether the type makes sure of that."""
        values = self._values(answers)
        if not values:
            return not all(map(self._reader.is_text, self._parts.values()))
        free = self._free_fields(values)
        return not free or any(leaf.field not in free for value in values for leaf in leaves(value))

    def same(self, a: str, b: str) -> bool:
        values = self._values([a, b])
        if len(values) < 2:
            return False
        unvoted = self.unvoted
        if unvoted is None:
            unvoted = frozenset(self._free_fields(values) if self.can_agree([a, b]) else ())
        return compared_part(values[0], self.labels, unvoted) == compared_part(values[1], self.labels, unvoted)

    @property
    def _reader(self) -> Reader:
        return _reader(self.json_schema)

    @property
    def labels(self) -> set[str]:
        """The texts that are choices of an output, or of a part of one."""
        return labels_in(self._reader.schema)

    @property
    def _parts(self) -> dict[str, Schema]:
        """The schema of each output."""
        schema = self._reader.schema
        return schema["properties"] if len(self.outputs) > 1 else {self.outputs[0]: schema}

    @property
    def _is_text(self) -> bool:
        return self._reader.is_text(self._reader.schema)

    def _free_fields(self, values: Sequence[Any]) -> set[str]:
        return free_fields(values, self.labels, self.outputs)

    def _sections(self, reply: str, *, anywhere: bool = False) -> Sections:
        texts = [name for name, part in self._parts.items() if self._reader.is_text(part)]
        return sections_of(reply, self.outputs, texts, anywhere=anywhere)

    def _readings(self, reply: str) -> Iterator[Any]:
        """What a reply may give as its value, in the form that was asked for first."""
        reader, schema = self._reader, self._reader.schema
        if len(self.outputs) > 1:
            yield from reader.labelled(reply, schema)
            yield from reader.in_json(reply, schema)
            yield from reader.labelled(last_boxed(reply) or reply, schema, anywhere=True)
            return
        [name] = self.outputs
        kind = resolved(schema, schema)
        is_data = not self._is_text and any(word in self.json_schema for word in ('"array"', '"object"'))
        said = self._sections(reply).outputs.get(name)
        if said is not None and name not in kind.get("properties", ()):
            yield from reader.readings(said, schema)
            if not (
                is_data and FENCE.search(reply)
            ):  # A value of the wrong type is no answer, but it may point to one.
                return
        yield from self._under_its_name(reply)
        if self._is_text:
            # Reasoning that never reaches its output is not that output.
            stated = self._stated_text(reply) or _REASONING_LINE.sub("", reply)
            yield from reader.readings(stated, schema) if stated else ()
            return
        marked = last_boxed(reply) or self._sections(reply, anywhere=True).outputs.get(name) or stated_answer(reply)
        if marked:
            yield from reader.readings(marked, schema)
        if is_data:
            yield from reader.in_json(reply, kind)
            yield from reader.labelled(reply, kind)
        elif not marked:
            ending = re.split(rf"(?i)\b{re.escape(label(name))} (?:is|would be):? ", last_line(reply) or "")[-1]
            if re.match(r"\S+\n", reply):  # The value alone, and then the reasons.
                yield from reader.readings(reply, schema)
            yield from reader.readings(ending, schema)

    def _under_its_name(self, reply: str) -> Iterator[Any]:
        """The lone output, from an object that holds it and at most some reasoning."""
        name = name_key(self.outputs[0])
        if self._is_text and not reply.startswith(("{", "```json")):
            return
        for value in json_values(reply):
            entries = {name_key(key): item for key, item in value.items()} if isinstance(value, dict) else {}
            if name in entries and entries.keys() <= {name, "reasoning", "working"}:
                yield self._reader.fitted(entries[name], self._reader.schema)

    def _stated_text(self, reply: str) -> str | None:
        """The text that a reply with no label ends by giving. In prose, "the answer is" is just words."""
        if re.search(r"\}\s*(?:\$+|\\[)\]])?\.?\Z", reply) and (boxed := last_boxed(reply)):
            return rf"\boxed{{{boxed}}}"
        if FENCE.search(reply):
            return None
        ending = reply.rpartition("\n")[2]
        labelled = self._sections(ending, anywhere=True).outputs.get(self.outputs[0])
        stated = labelled or stated_answer(ending)
        return stated if stated and not is_prose(stated) and ending.rstrip(".*").endswith(stated.rstrip(".*")) else None

    def _spelled_readings(self, answer: str) -> Iterator[Any]:
        with suppress(ValueError, RecursionError):
            yield json.loads(answer)
        yield answer
        yield from self._reader.readings(answer, self._reader.schema)

    def _first_valid(self, readings: Iterator[Any] | list[Any]) -> tuple[Any, Any]:
        """The first reading that the type takes, and its value. Raises `ValueError` with the first one's fault."""
        faults = []
        for reading in readings:
            try:
                spelled = json.dumps(reading, default=float, allow_nan=False)
                return json.loads(spelled), _adapter(self._type, self.json_schema).validate_json(spelled)
            except ValidationError as error:
                fault = error.errors()[0]
                place = fault["loc"] if len(self.outputs) > 1 else (*self.outputs, *fault["loc"])
                faults.append(f"{'.'.join(map(str, place))}: {fault['msg']:.200}")
            except (ValueError, RecursionError):
                continue
        wanted = " and ".join(f"the {name.lower()} as {form:.200}" for name, form in self.forms.items())
        raise ValueError(faults[0] if faults else f"it does not give {wanted}")

    def _read(self, answer: str) -> Any:
        try:
            return self.value(answer)
        except ValueError:
            return _UNREAD

    def _values(self, answers: Sequence[str]) -> list[Any]:
        return [value for value in map(self._read, answers) if value is not _UNREAD]


def json_object(text: str | None) -> dict[str, Any]:
    """The object that a text spells. It is empty if the text spells anything else."""
    try:
        value = json.loads(text or "")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


@lru_cache(maxsize=256)
def _reader(schema: str) -> Reader:
    return Reader(json.loads(schema))


@lru_cache(maxsize=256)
def _adapter(annotation: Any, schema: str) -> TypeAdapter[Any]:
    return TypeAdapter(annotation or type_of({**json.loads(schema)}))
