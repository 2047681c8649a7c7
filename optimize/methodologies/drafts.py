"""A function while it is being learned, with the evidence for and against it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from metareason.optimize.methodologies.cases import Case
from metareason.optimize.methodologies.conventions import Convention
from metareason.programs.methodologies import Methodology, SolvedProblem, TrackRecord

_EXAMPLES = 3
_LONGEST_EXAMPLE = 1000


class Trial(NamedTuple):
    """A call for one case, and its value before any convention. `by_model` is false if code guessed the call."""

    call: str
    value: float | None
    by_model: bool = True


@dataclass(eq=False)
class Draft:
    """An entry that is being learned or checked.

    Attributes:
        written: The entry as the model or the user wrote it, with no convention, record or new examples.
        is_given: Whether it is the user's. It is then never changed or dropped, and only its record is kept.
        trials: The call for each case that it was tried on.
        declined: Cases that the model said it does not fit.
        excused: Cases that it failed on, but that turned out to belong to another entry.
        shown: Cases that its writer saw beside its own. They verify nothing.
        values: The value of each call that has been run.
    """

    written: Methodology
    is_given: bool = False
    is_described: bool = False
    convention: Convention = field(default_factory=Convention)
    trials: dict[Case, Trial] = field(default_factory=dict)
    declined: set[Case] = field(default_factory=set)
    excused: set[Case] = field(default_factory=set)
    shown: set[Case] = field(default_factory=set)
    values: dict[str, float | None] = field(default_factory=dict)

    @property
    def function_name(self) -> str:
        return self.written.definition.name

    def result(self, case: Case) -> float | None:
        """What it gave for a case that it was tried on."""
        return self.convention.apply(self.trials[case].value)

    @property
    def held(self) -> list[Case]:
        return [case for case in self.trials if case.accepts(self.result(case))]

    @property
    def failed(self) -> list[Case]:
        return [case for case in self.trials if case not in self.excused and not case.accepts(self.result(case))]

    @property
    def record(self) -> TrackRecord | None:
        held = len(set(self.held) - self.shown)
        tried = held + len(self.failed)
        return TrackRecord(held=held, tried=tried) if tried else None

    @property
    def is_verified(self) -> bool:
        record = self.record
        return record is not None and record.is_verified

    def entry(self) -> Methodology:
        """The entry as it stands."""
        examples = {each.problem: each for each in self.written.examples}
        for case in self.held[: max(_EXAMPLES - len(examples), 0)]:
            problem = case.text[:_LONGEST_EXAMPLE].strip()
            examples.setdefault(problem, SolvedProblem(problem=problem, call=self.trials[case].call))
        source = self.written.function if self.is_given else self.convention.written_into(self.written.function)
        record, earlier = self.record, self.written.record
        # A few trials neither outweigh a longer record, nor take away the trust that a user's function starts with.
        if self.is_given and not self.failed and len(self.held) < (earlier.tried if earlier else 2):
            record = earlier
        changes = {"function": source, "examples": tuple(examples.values()), "record": record}
        return self.written.model_copy(update=changes)
