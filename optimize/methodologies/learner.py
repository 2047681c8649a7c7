"""The rounds in which functions are proposed, verified, merged and described."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from metareason.evaluate.loop import as_finished
from metareason.optimize.methodologies.calculating import as_call_of, values_of
from metareason.optimize.methodologies.cases import Case, Cases, spelled
from metareason.optimize.methodologies.conventions import best_convention
from metareason.optimize.methodologies.descriptions import description
from metareason.optimize.methodologies.drafts import Draft, Trial
from metareason.optimize.methodologies.proposals import Proposal, facts_written_in, read_proposal
from metareason.optimize.methodologies.verifying import Verifier
from metareason.optimize.options import Options
from metareason.programs.core.role import Role
from metareason.programs.function_caller import FunctionCaller
from metareason.programs.methodologies import Methodology
from metareason.runtime.errors import BranchError, ModelError
from metareason.runtime.scope import within
from metareason.signatures import DescribeFunction, WriteFunction

Item = TypeVar("Item")

# Rounds grow with the list, in case there are few kinds or none. Their size is not the concurrency, or a run that is
# resumed with another would ask other questions.
_SMALLEST_ROUND, _LARGEST_ROUND = 4, 16
_NEIGHBOURS = 6
_TRIES_A_PROBLEM = 2
_TRIES_A_KIND = 3
_SHOWN_BESIDE = 2
# It gives up after this many functions that held only on their own problems, or this many proposals of any outcome.
_UNVERIFIED_IN_A_ROW = 8
_FRUITLESS_IN_A_ROW = 32
_FAILURES_IN_A_ROW = 3
_FUNCTION_TOKENS = 1000
_DESCRIPTION_TOKENS = 300
_LONGEST_SOLUTION = 8000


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
        self.writer = Role("function_writer", WriteFunction, tries=1, reply_tokens=_FUNCTION_TOKENS)
        self.describer = Role("describer", DescribeFunction, tries=2, reply_tokens=_DESCRIPTION_TOKENS)
        self.drafts = [Draft(entry, is_given=True, is_described=True) for entry in given if entry.function]
        self.proposals: dict[Case, list[Proposal]] = defaultdict(list)
        self.trusted: set[Case] = set()
        self.miscalled: set[Case] = set()
        self.gave_up = False
        self._failures = 0

    def run(self, say: Callable[[str], None]) -> None:
        """Learn until every problem is solved or has had its tries. Any call may raise `BudgetSpent`."""
        self._verify()
        size, fruitless, most_solved = _SMALLEST_ROUND, 0, 0
        while not self.gave_up and (seeds := self._seeds(size)):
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
            if draft not in kept and not (fails_more or is_disputed or is_second):
                kept.append(draft)
        return kept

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
            for alike in () if case in verified else (case, *self._alike(case)):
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
            if not any(case in self._alike(seed) or seed in self._alike(case) for seed in seeds):
                seeds.append(case)
        return seeds

    def _alike(self, case: Case) -> list[Case]:
        return self.cases.alike(case, _NEIGHBOURS)

    def _propose_for(self, seeds: Sequence[Case]) -> None:
        hints = {case: self._hints(case) for case in seeds}
        found: dict[Case, Proposal] = {}

        def propose(case: Case) -> None:
            found[case] = Proposal(fault="The model failed.")
            found[case] = self._propose(case, *hints[case])

        try:
            self._each(propose, seeds)
        finally:
            for case in seeds:
                if case in found:
                    self._add(case, found[case], shown=hints[case][1])

    def _hints(self, case: Case) -> tuple[str, list[Case]]:
        """The earlier try that a case's writer is told of, and the other cases that it is shown with their answers."""
        earlier = ""
        if self.proposals.get(case):
            last = self.proposals[case][-1]
            earlier = f"{last.source}\n{last.call}\n{last.fault}".strip()
        elif failing := next((each for each in self.drafts if case in each.failed and len(each.held) > 0), None):
            result = failing.result(case)
            earlier = (
                f"{failing.entry().function}\n{failing.trials[case].call}\n"
                f"It {'fails' if result is None else f'gives {spelled(result)}'}, but the right answer is "
                f"{spelled(case.gold)}. It is right elsewhere. Mend it, or write another if this is another kind."
            )
        has_failed = any(
            each.is_wrong for alike in (case, *self._alike(case)) for each in self.proposals.get(alike, ())
        )
        # With no worked solution, only several answers together can show a rule that the model does not know.
        is_guessing = has_failed and not case.example.get("solution")
        return earlier, [*self._alike(case)[:_SHOWN_BESIDE], case] if is_guessing else []

    def _propose(self, case: Case, earlier: str, shown: Sequence[Case]) -> Proposal:
        try:
            with case.briefing(), within(preferred_temperature=None if earlier else 0):
                reply = self.writer(
                    solved_problems="\n".join(f"{each.text} Answer: {spelled(each.gold)}" for each in shown),
                    problem=case.problem,
                    worked_solution=str(case.example.get("solution") or "")[:_LONGEST_SOLUTION],
                    earlier_try=earlier,
                    lm=self.options.teacher,
                )
        except BranchError:
            return Proposal(fault="The reply was not one short function.")
        proposal = read_proposal(reply.code, case, self.cases.places)
        # Only a first try is refused for this, since a constant of the rule may equal a fact by chance.
        if not (earlier or proposal.fault) and (facts := facts_written_in(proposal, case)):
            return proposal._replace(fault=f"{spelled(facts[0])} is a fact of this case, so it must be a parameter.")
        return proposal

    def _add(self, case: Case, proposal: Proposal, shown: Sequence[Case]) -> None:
        self.proposals[case].append(proposal)
        if proposal.fault:
            return
        for draft in self.drafts:
            if case in draft.failed and draft.function_name == proposal.name:
                [value] = values_of(draft.entry().function, [as_call_of(draft.written.definition, proposal.call)])
                if case.accepts(value):
                    self.miscalled.add(case)
                    return
        words = proposal.name.replace("_", " ").strip() or "result"
        when, what = f"the {words} is asked for.", f"Calculate the {words} with this function."
        draft = Draft(Methodology(name=words.capitalize(), when=when, what=what, function=proposal.source))
        draft.convention = best_convention({case: proposal.value}, self.cases.places, draft.written.function)
        draft.trials[case], draft.shown = Trial(proposal.call, proposal.value), set(shown) - {case}
        self.drafts.append(draft)

    def _verify(self) -> None:
        self._settle()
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
        """Drop each draft that another can stand in for, and excuse the failures on problems of other kinds."""
        best: list[Draft] = []
        for draft in sorted(self.drafts, key=_merit):
            if draft.is_given or not any(set(draft.held) <= set(other.held) for other in best):
                best.append(draft)
        self.drafts = [draft for draft in self.drafts if draft in best]
        established = [draft for draft in self.drafts if len(draft.held) >= 2]
        for draft in self.drafts:
            others = [other for other in established if other.function_name != draft.function_name or other.is_verified]
            draft.excused = {case for other in others if other is not draft for case in other.held}

    def _describe(self, drafts: Sequence[Draft]) -> None:
        def describe(draft: Draft) -> None:
            case = draft.held[0]
            code = f"{draft.entry().function}\n{draft.trials[case].call}"
            try:
                with within(preferred_temperature=0):
                    said = self.describer(problem=case.text, code=code, lm=self.options.teacher)
            except BranchError:
                said = {}
            parts = description(said, draft.entry(), [each.text for each in draft.held])
            draft.written, draft.is_described = draft.written.model_copy(update=parts), True

        self._each(describe, [draft for draft in drafts if not draft.is_described])


def _merit(draft: Draft) -> tuple[bool, int, int]:
    """Sorts the user's drafts first, and then those that hold most often."""
    return not draft.is_given, -len(draft.held), len(draft.failed)
