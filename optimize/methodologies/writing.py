"""Asking the model for a function, with what earlier tries and neighbouring problems have to show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import dspy

from metareason.optimize.methodologies.cases import Case, Cases, spelled
from metareason.optimize.methodologies.drafts import Draft
from metareason.optimize.methodologies.edits import mended
from metareason.optimize.methodologies.proposals import Proposal, facts_written_in, miss, read_proposal
from metareason.programs.core.role import Role
from metareason.runtime.errors import BranchError
from metareason.runtime.scope import within
from metareason.signatures import WriteFunction

_SHOWN_BESIDE = 2
_VERY_NEAR = 3
_FUNCTION_TOKENS = 1024
_LONGEST_SOLUTION = 8000


class Hints(NamedTuple):
    """An `earlier` try with its fault, and the cases that are `shown` with their solutions or their answers."""

    earlier: str = ""
    shown: Sequence[Case] = ()


class Writer:
    """Proposes a function for a case."""

    def __init__(self, cases: Cases, teacher: dspy.BaseLM | None) -> None:
        self.cases, self.teacher = cases, teacher
        self.role = Role("function_writer", WriteFunction, tries=1, reply_tokens=_FUNCTION_TOKENS)

    def hints(self, case: Case, proposals: Mapping[Case, Sequence[Proposal]], drafts: Sequence[Draft]) -> Hints:
        """What the model is told beside the case, given the proposals and the drafts so far."""
        neighbours = self.cases.alike(case)
        has_failed = any(each.is_wrong for alike in (case, *neighbours) for each in proposals.get(alike, ()))
        failing = next((draft for draft in drafts if case in draft.missed and draft.held), None)
        earlier = _last_try(proposals[case]) if proposals.get(case) else ""
        if not case.solution:
            # Only several answers together can show a rule that the model does not know.
            shown = [*neighbours[:_SHOWN_BESIDE], case] if has_failed else []
            return Hints(earlier or (_failure(failing, case) if failing else ""), shown)
        if earlier:
            return Hints(earlier)
        # A solution follows one branch of a rule, so a function that lacks a branch is written anew from several.
        near = failing or next((draft for draft in drafts if set(draft.held) & set(neighbours[:_VERY_NEAR])), None)
        if near is None:
            return Hints(shown=neighbours[:1] if has_failed else [])
        sources = [near.held[0], *(each for each in self.cases.all if each in near.shown and each is not case)]
        return Hints(shown=list(dict.fromkeys(sources))[:_SHOWN_BESIDE])

    def propose(self, case: Case, hints: Hints) -> tuple[Proposal, Case]:
        """The proposal, and the case that its call is for. A model may call it for one that it was only shown."""
        try:
            with case.briefing(), within(preferred_temperature=None if hints.earlier else 0):
                reply = self.role(
                    solved_problems="\n".join(map(_solved, hints.shown)),
                    problem=case.problem,
                    worked_solution=case.solution[:_LONGEST_SOLUTION],
                    earlier_try=hints.earlier,
                    lm=self.teacher,
                )
        except BranchError:
            return Proposal(fault="The reply was not one short function."), case
        proposal = self._read(reply.code, case, is_lenient=bool(hints.earlier))
        for other in hints.shown if proposal.is_wrong and case.solution else ():
            for_other = self._read(reply.code, other, is_lenient=False)
            if not for_other.fault:
                return for_other, other
        return proposal, case

    def _read(self, code: str, case: Case, is_lenient: bool) -> Proposal:
        """A first try is held to more, and the next is not: labels may be rough, and a constant may equal a fact."""
        neighbours = self.cases.alike(case)
        proposal = read_proposal(code, case, self.cases.places)
        if proposal.is_wrong and proposal.source:
            proposal = mended(proposal, case, neighbours, self.cases.places) or proposal
        if proposal.value is None or is_lenient:
            return proposal
        result = proposal.convention(case, self.cases.places).apply(proposal.value)
        if not case.is_reproduced_by(result):
            return proposal._replace(value=None, fault=miss(proposal.value, case))
        if facts := facts_written_in(proposal, case, neighbours):
            return proposal._replace(fault=f"{spelled(facts[0])} is a fact of this case, so it must be a parameter.")
        return proposal


def _solved(case: Case) -> str:
    if case.solution:
        return f"{case.text}\n{case.solution[:_LONGEST_SOLUTION]}"
    return f"{case.text} Answer: {spelled(case.gold)}"


def _last_try(proposals: Sequence[Proposal]) -> str:
    last = proposals[-1]
    return f"{last.source}\n{last.call}\n{last.fault}".strip()


def _failure(draft: Draft, case: Case) -> str:
    result = draft.result(case)
    return (
        f"{draft.entry().function}\n{draft.trials[case].call}\n"
        f"It {'fails' if result is None else f'gives {spelled(result)}'}, but the right answer is "
        f"{spelled(case.gold)}. It is right elsewhere. Mend it, or write another if this is another kind."
    )
