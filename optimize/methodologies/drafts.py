"""A function while it is being learned, with the evidence for and against it."""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from metareason.optimize.methodologies.calculating import call_tree
from metareason.optimize.methodologies.cases import Case
from metareason.optimize.methodologies.conventions import Convention
from metareason.programs.methodologies import Methodology, SolvedProblem, TrackRecord
from metareason.programs.methodologies.functions import parse
from metareason.programs.methodologies.quantities import numbers_in, stated_numbers

_CALLS_TO_SHOW_A_CONSTANT = 3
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
        is_precise: Whether it reproduced the answer that it was written for. It must then reproduce the others too.
        trials: The call for each case that it was tried on.
        declined: Cases that the model said it does not fit.
        excused: Cases that other entries hold on. A miss on them does not count.
        shown: Cases that its writer saw beside its own. They verify nothing.
        values: The value of each call that has been run.
    """

    written: Methodology
    is_given: bool = False
    is_described: bool = False
    is_precise: bool = False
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

    def is_right(self, case: Case, result: float | None) -> bool:
        return case.is_reproduced_by(result) if self.is_precise else case.accepts(result)

    @property
    def held(self) -> list[Case]:
        return [case for case in self.trials if self.is_right(case, self.result(case))]

    @property
    def missed(self) -> list[Case]:
        return [case for case in self.trials if not self.is_right(case, self.result(case))]

    @property
    def failed(self) -> list[Case]:
        """The misses that count against it."""
        return [case for case in self.missed if case not in self.excused]

    @property
    def record(self) -> TrackRecord | None:
        held = len(set(self.held) - self.shown)
        tried = held + len(self.failed)
        return TrackRecord(held=held, tried=tried) if tried else None

    @property
    def is_verified(self) -> bool:
        record = self.record
        return record is not None and record.is_verified

    def keep_constants(self) -> None:
        """Make a default of each argument that is always the same and never stated: it is a constant of the rule."""
        held, definition = self.held, self.written.definition
        if self.is_given or len(held) < _CALLS_TO_SHOW_A_CONSTANT or definition.args.posonlyargs:
            return
        calls = {case: call_tree(self.trials[case].call) for case in held}
        if any(call.args for call in calls.values()):
            return
        given = [{each.arg: ast.unparse(each.value) for each in call.keywords} for call in calls.values()]
        stated = stated_numbers(held[0].text)
        required = definition.args.args[: len(definition.args.args) - len(definition.args.defaults)]
        constants = {
            each.arg: each.value
            for each in calls[held[0]].keywords
            if each.arg in {parameter.arg for parameter in required}
            and len({arguments.get(each.arg) for arguments in given}) == 1
            and set(numbers_in(each.value)) - stated
        }
        if not constants or len(constants) == len(given[0]):
            return
        tree = parse(self.written.function)
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and node.name == definition.name:
                moved = [each for each in node.args.args if each.arg in constants]
                node.args.args = [each for each in node.args.args if each not in moved] + moved
                node.args.defaults += [constants[each.arg] for each in moved]
        self.written = self.written.model_copy(update={"function": ast.unparse(tree)})
        for case, call in calls.items():
            call.keywords = [each for each in call.keywords if each.arg not in constants]
            self.trials[case] = self.trials[case]._replace(call=ast.unparse(call))

    def entry(self) -> Methodology:
        """The entry as it stands."""
        examples = {each.problem: each for each in self.written.examples}
        own_first = sorted(self.held, key=lambda case: case in self.excused)  # Two formulas may agree on a problem.
        for case in own_first[: max(_EXAMPLES - len(examples), 0)]:
            problem = case.text[:_LONGEST_EXAMPLE].strip()
            trial = self.trials[case]
            # A guessed call may have two factors the wrong way round, and still give the answer.
            examples.setdefault(problem, SolvedProblem(problem=problem, call=trial.call if trial.by_model else ""))
        source = self.written.function if self.is_given else self.convention.written_into(self.written.function)
        record, earlier = self.record, self.written.record
        # A few trials neither outweigh a longer record, nor take away the trust that a user's function starts with.
        if self.is_given and not self.failed and len(self.held) < (earlier.tried if earlier else 2):
            record = earlier
        changes = {"function": source, "examples": tuple(examples.values()), "record": record}
        return self.written.model_copy(update=changes)
