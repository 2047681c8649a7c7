"""What the summary says about a search for methodologies."""

from collections import Counter
from collections.abc import Sequence

from metareason.optimize.methodologies.cases import Case, spelled
from metareason.optimize.methodologies.drafts import Draft
from metareason.optimize.methodologies.learner import Learner
from metareason.programs.methodologies.quantities import unstated_numbers

_MOST_LISTED = 10
_LONGEST_QUOTE = 90
_WELL_VERIFIED_RISK = 0.3


def findings(learner: Learner, kept: Sequence[Draft]) -> list[str]:
    """Sentences on what was learned and from what, what was not learned, and which labels are in doubt."""
    solved = learner.covered_by(kept)
    contradictions = _contradictions(kept, solved)
    notes = [_learned(learner, kept, solved)]
    if learner.gave_up:
        tried = f"{len(learner.proposals)} of {len(learner.cases.all)} problems"
        why = "its last functions verified nothing new" if kept else "no function held on a second problem"
        notes.append(f"The search for methodologies gave up early, after {tried}: {why}.")
    if kinds := kept and _unlearned(learner, solved | contradictions.keys()):
        notes.append(f"No function was learned for these kinds, which you could write: {_listed(kinds)}.")
    if contradictions:
        notes.append(f"These labels contradict a well-verified function: {_listed(list(contradictions.values()))}.")
    for draft in kept:
        if draft.is_given and len(draft.failed) > len(draft.held):
            notes.append(f"Your entry {draft.written.name} {draft.record}. The candidate counts it as only one vote.")
    return notes


def _learned(learner: Learner, kept: Sequence[Draft], solved: set[Case]) -> str:
    new = [draft for draft in kept if not draft.is_given]
    with_solution = sum(bool(case.solution) for case in learner.proposals)
    sources = {
        "the answers": True,
        f"worked solutions ({with_solution})": with_solution,
        "the teacher": learner.options.teacher and learner.proposals,
        f"your own entries ({len(kept) - len(new)})": len(kept) > len(new),
    }
    used = ", ".join(source for source, was_used in sources.items() if was_used)
    if not kept:
        return f"No methodology was learned. The search used {used}."
    untried = f", and were not tried on {len(learner.trusted)} more that they fit" if learner.trusted else ""
    return (
        f"Methodologies learned: {len(new)}, of which {sum(draft.is_verified for draft in new)} held on other problems "
        f"too. They gave the answers of {len(solved - learner.trusted)} of {len(learner.cases.all)} training problems"
        f"{untried}. The search used {used}."
    )


def _contradictions(kept: Sequence[Draft], solved: set[Case]) -> dict[Case, str]:
    """The cases on which a well-verified function, called with their own numbers, gives another answer."""
    found = {}
    for draft in kept:
        record = draft.record
        for case in draft.failed if record and record.risk <= _WELL_VERIFIED_RISK else ():
            result, call = draft.result(case), draft.trials[case].call
            if case not in solved and result is not None and not unstated_numbers(call, case.text):
                name = case.example.get("id") or _quoted(case)
                found[case] = f"{name} is labelled {case.example.answer}, but {call} gives {spelled(result)}"
    return found


def _unlearned(learner: Learner, explained: set[Case]) -> list[str]:
    """Each kind under the name that the model gave its function, with one of its problems, most tried first."""
    first: dict[str, Case] = {}
    tries: Counter[str] = Counter()
    for case, proposals in learner.proposals.items():
        neighbours = learner.cases.alike(case)
        is_exception = 2 * len(explained.intersection(neighbours)) > len(neighbours)  # Its kind was learned.
        if case not in explained and not is_exception:
            names = [name for name, other in first.items() if other in learner.cases.alike(case, 3)]
            name = next(filter(None, [*names, *(each.name for each in proposals)]), "unnamed")
            first.setdefault(name, case)
            tries[name] += len(proposals)
    return [f"{name.replace('_', ' ')}, as in {_quoted(first[name])}" for name, _ in tries.most_common()]


def _quoted(case: Case) -> str:
    """The end of a problem, where its question usually is."""
    return f'"{case.text}"' if len(case.text) <= _LONGEST_QUOTE else f'"...{case.text[-_LONGEST_QUOTE:]}"'


def _listed(items: Sequence[str]) -> str:
    more = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return "; ".join([*items[:_MOST_LISTED], *more])
