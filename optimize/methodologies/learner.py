"""The rounds in which functions are proposed, verified, merged and described."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import TypeVar

from metareason.evaluate.loop import as_finished
from metareason.optimize.methodologies.calculating import as_call_of, guessed_calls, reproduces, values_of
from metareason.optimize.methodologies.cases import Case, Cases
from metareason.optimize.methodologies.descriptions import description
from metareason.optimize.methodologies.drafts import Draft, Trial
from metareason.optimize.methodologies.proposals import Proposal
from metareason.optimize.methodologies.verifying import Verifier
from metareason.optimize.methodologies.writing import Writer
from metareason.optimize.options import Options
from metareason.programs.core.role import Role
from metareason.programs.function_caller import FunctionCaller
from metareason.programs.methodologies import Methodology
from metareason.runtime.errors import BranchError, ModelError
from metareason.runtime.scope import within
from metareason.signatures import DescribeFunction

Item = TypeVar("Item")

# Rounds grow with the list, in case there are few kinds or none. Their size is not the concurrency, or a run that is
# resumed with another would ask other questions.
_SMALLEST_ROUND, _LARGEST_ROUND = 4, 16
_TRIES_A_PROBLEM = 2
_TRIES_A_KIND = 3
# It gives up after this many functions that held only on their own problems, or this many proposals of any outcome.
_UNVERIFIED_IN_A_ROW = 8
_FRUITLESS_IN_A_ROW = 32
_FAILURES_IN_A_ROW = 3
_DESCRIPTION_TOKENS = 300


class Learner:
    """Learns entries from cases. Whenever it is stopped, `drafts` holds what it has.

    Attributes:
        proposals: What was proposed for each case, in order.
        trusted: Cases that a verified draft clearly fits, and was not tried on.
        miscalled: Cases that a draft failed on only for wrong arguments. They stay on its record, and need no other.
        gave_up: Whether it stopped because its proposals no longer led to a verified function.
    """

    def __init__(self, cases: Cases, given: Sequence[Methodology], caller: FunctionCaller, options: Options) -> None:
        self.cases, self.caller, self.options = cases, caller, options
        self.writer = Writer(cases, options.teacher)
        self.describer = Role("describer", DescribeFunction, tries=2, reply_tokens=_DESCRIPTION_TOKENS)
        self.drafts = [Draft(entry, is_given=True, is_described=True) for entry in given if entry.function]
        self.proposals: dict[Case, list[Proposal]] = defaultdict(list)
        self.trusted: set[Case] = set()
        self.miscalled: set[Case] = set()
        self.gave_up = False
        self._joined: set[str] = set()
        self._failures = 0

    def run(self, say: Callable[[str], None]) -> None:
        """Learn until every problem is solved or has had its tries. Any call may raise `BudgetSpent`."""
        self._verify()
        size, fruitless, most_solved = _SMALLEST_ROUND, 0, 0
        while not self.gave_up and (seeds := self._seeds(size) or self._seeds_to_join()):
            self._propose_for(seeds)
            self._verify()
            self._describe([draft for draft in self.drafts if draft.is_verified])
            verified = [draft for draft in self.drafts if draft.is_verified]
            solved = len(self.covered_by(verified))
            say(f"  {len(verified)} verified functions cover {solved} of {len(self.cases.all)} problems")
            fruitless = 0 if solved > most_solved else fruitless + len(seeds)
            most_solved = max(solved, most_solved)
            size = min(_SMALLEST_ROUND + 2 * len(verified), _LARGEST_ROUND)
            alone = [draft for draft in self.drafts if not draft.is_given and len(draft.held) == 1]
            self.gave_up = fruitless >= _FRUITLESS_IN_A_ROW or (not verified and len(alone) >= _UNVERIFIED_IN_A_ROW)
        if not any(draft.is_verified for draft in self.drafts):  # The tries of a few may have stood for all the rest.
            self.gave_up |= len(self.proposals) < len(self.cases.all)
        self._verify()  # The last descriptions may show that two functions are one formula.
        self._describe(self.kept())

    def kept(self) -> list[Draft]:
        """The drafts that are worth an entry: the user's, the verified, and the untested ones of other kinds."""
        self._settle()
        verified = [draft for draft in self.drafts if draft.is_verified]
        kept = [draft for draft in self.drafts if draft.is_given or draft.is_verified]
        for draft in sorted(self.drafts, key=_merit) if verified else ():
            # It may have been bent to fit a wrong label, if a verified function disagrees with its only problem.
            is_disputed = any(set(draft.held) <= set(other.failed) for other in verified)
            is_second = any(other.function_name == draft.function_name for other in kept)
            fails_more = draft.record is None or draft.record.risk > 0.5
            if draft in kept or fails_more or is_disputed or is_second:
                continue
            if not any(self._answers_as_neighbour(other, draft.held[0]) for other in verified):
                kept.append(draft)
        return kept

    def _answers_as_neighbour(self, draft: Draft, case: Case) -> bool:
        """Whether a draft holds on a case's neighbours, and gives its answer too with its numbers in some order."""
        held = draft.held
        known = next((each for each in self.cases.alike(case) if each in held), None)
        if known is None:
            return False
        return reproduces(draft.entry().function, case, guessed_calls(draft.trials[known].call, known.text, case))

    def covered_by(self, drafts: Sequence[Draft]) -> set[Case]:
        """The cases that need no function beside these."""
        return self.trusted.union(self.miscalled, *(draft.held for draft in drafts))

    def _each(self, work: Callable[[Item], None], items: Sequence[Item]) -> None:
        """Do the work side by side. One item on which the model fails is passed over, but not several in a row."""

        def survive(item: Item) -> ModelError | None:
            try:
                work(item)
            except ModelError as error:
                return error
            return None

        for error in list(as_finished(survive, items, self.options.concurrency)):
            self._failures = self._failures + 1 if error else 0
            if error and self._failures >= _FAILURES_IN_A_ROW:
                raise error

    def _seeds(self, count: int) -> list[Case]:
        """Unsolved cases to write functions for: no two alike, and the most promising first."""
        solved = self.covered_by(self.drafts)
        tried = [case for case in self.cases.all if self.proposals.get(case)]
        verified = self.covered_by([draft for draft in self.drafts if draft.is_verified])
        # A kind has no name yet, so its tries are the fruitless ones for a case and for those that have it near.
        tries: dict[Case, int] = defaultdict(int)
        for case in tried:
            for alike in () if case in verified else (case, *self.cases.alike(case)):
                tries[alike] += len(self.proposals[case])
        waiting = [
            case
            for case in self.cases.all
            if case not in solved
            and len(self.proposals.get(case, ())) < _TRIES_A_PROBLEM
            and tries[case] < _TRIES_A_KIND
        ]
        # Mending a doubtful function comes before a new kind, and that before the exceptions to a verified one.
        urgency = {case: 1 if draft.is_verified else -1 for draft in self.drafts for case in draft.failed}

        def priority(case: Case) -> tuple[int, int, bool, bool]:
            is_fresh = not self.proposals.get(case)  # A second try is told what was wrong with the first.
            return urgency.get(case, 0), tries[case], is_fresh, case.digits < 2

        seeds: list[Case] = []
        for case in sorted(waiting, key=priority):
            if len(seeds) == count:
                break
            if not any(case in self.cases.alike(seed) or seed in self.cases.alike(case) for seed in seeds):
                seeds.append(case)
        return seeds

    def _seeds_to_join(self) -> list[Case]:
        """Cases on which one of two functions with one name fails, and the other holds. They may be two branches."""
        seeds = {}
        for draft, other in permutations(self.drafts, 2):
            name = draft.function_name
            if name == other.function_name and name not in self._joined and not (draft.is_given or other.is_given):
                held = other.held
                if missed := [case for case in draft.missed if case in held and not self.proposals.get(case)]:
                    seeds[name] = missed[0]
        self._joined |= seeds.keys()
        return list(seeds.values())

    def _propose_for(self, seeds: Sequence[Case]) -> None:
        hints = {case: self.writer.hints(case, self.proposals, self.drafts) for case in seeds}
        found: dict[Case, tuple[Proposal, Case]] = {}

        def propose(case: Case) -> None:
            found[case] = Proposal(fault="The model failed."), case
            found[case] = self.writer.propose(case, hints[case])

        try:
            self._each(propose, seeds)
        finally:
            for case in [each for each in seeds if each in found]:
                proposal, called_for = found[case]
                self.proposals[case].append(proposal)
                if not proposal.fault:
                    self._add(proposal, called_for, shown={case, *hints[case].shown} - {called_for})

    def _add(self, proposal: Proposal, case: Case, shown: set[Case]) -> None:
        for draft in self.drafts:
            if case in draft.failed and draft.function_name == proposal.name:
                [value] = values_of(draft.entry().function, [as_call_of(draft.written.definition, proposal.call)])
                if draft.is_right(case, value):
                    self.miscalled.add(case)
                    return
        words = proposal.name.replace("_", " ").strip() or "result"
        when, what = f"the {words} is asked for.", f"Calculate the {words} with this function."
        draft = Draft(Methodology(name=words.capitalize(), when=when, what=what, function=proposal.source), shown=shown)
        draft.convention = proposal.convention(case, self.cases.places)
        draft.trials[case] = Trial(proposal.call, proposal.value)
        draft.is_precise = case.is_reproduced_by(draft.result(case))
        self.drafts.append(draft)

    def _verify(self) -> None:
        self._excuse()
        solved: dict[Case, dict[Draft, str]] = defaultdict(dict)
        for draft in self.drafts:
            for case in draft.held:
                solved[case][draft] = draft.trials[case].call
        verifier = Verifier(self.cases, self.caller, {draft: draft.entry() for draft in self.drafts}, dict(solved))
        trusted: list[Case] = []
        self._each(lambda draft: trusted.extend(verifier.verify(draft)), self.drafts)
        self.trusted = set(trusted)
        for draft in self.drafts:
            draft.keep_constants()
        self._settle()

    def _settle(self) -> None:
        """Drop each draft that another can stand in for."""
        best: list[Draft] = []
        for draft in sorted(self.drafts, key=_merit):
            if draft.is_given or not any(set(draft.held) <= set(other.held) for other in best):
                best.append(draft)
        self.drafts = [draft for draft in self.drafts if draft in best]
        self._excuse()

    def _excuse(self) -> None:
        """A miss on a problem of another kind does not count."""
        established = [draft for draft in self.drafts if len(draft.held) >= 2]
        for draft in self.drafts:
            others = [other for other in established if other.function_name != draft.function_name or other.is_verified]
            draft.excused = {case for other in others if other is not draft for case in other.held}

    def _describe(self, drafts: Sequence[Draft]) -> None:
        def describe(draft: Draft) -> None:
            case, *others = draft.held
            code = f"{draft.entry().function}\n{draft.trials[case].call}"
            similar = others[-1].text if others else ""
            try:
                with within(preferred_temperature=0):
                    said = self.describer(
                        similar_problem=similar, problem=case.text, code=code, lm=self.options.teacher
                    )
            except BranchError:
                said = {}
            parts = description(said, draft.entry(), [each.text for each in draft.held])
            draft.written, draft.is_described = draft.written.model_copy(update=parts), True

        self._each(describe, [draft for draft in drafts if not draft.is_described])


def _merit(draft: Draft) -> tuple[bool, bool, int, int]:
    """Sorts the user's drafts first, then the precise ones, and then those that hold most often."""
    return not draft.is_given, not draft.is_precise, -len(draft.held), len(draft.failed)
