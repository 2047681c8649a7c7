"""Trying a function on the problems that are like its own."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from metareason.optimize.methodologies.calculating import (
    as_call_of,
    call_tree,
    guessed_calls,
    is_beyond_chance,
    values_of,
)
from metareason.optimize.methodologies.cases import Case, Cases
from metareason.optimize.methodologies.conventions import best_convention
from metareason.optimize.methodologies.drafts import Draft, Trial
from metareason.programs.function_caller import FunctionCaller
from metareason.programs.methodologies import Methodology, definitions_for
from metareason.programs.methodologies.retrieval import Keywords, indexed_text, stems_of

# The model is asked for calls until this many have held, or have failed, or have been declined.
ENOUGH_CALLS = 3
_NEAREST_FIRST = 2
_MOST_KINDS_OF_CALL = 4
_WORD_IN_CALL = re.compile(r"'[^']*'|True|False")


@dataclass(frozen=True)
class Verifier:
    """Verifies drafts against the list as it stood when a round began, so that they can be verified side by side.

    Code tries first, with a problem's own numbers in every order. The model is asked for a call only where that does
    not give the answer, so a sound function costs few calls, and every failure is a real call's.

    Attributes:
        entries: The entry of each draft.
        solved: For each case that a draft holds on, those drafts with their calls.
    """

    cases: Cases
    caller: FunctionCaller
    entries: dict[Draft, Methodology]
    solved: dict[Case, dict[Draft, str]]

    def verify(self, draft: Draft) -> set[Case]:
        """Try a draft on what it has not met. Returns the further cases that it can be trusted with, untried."""
        self._borrow_calls(draft)
        guessed: set[tuple[Case, Case]] = set()
        while True:
            clear, unclear = self._untried(draft)
            if guesses := self._guess_from_each_kind_of_call(draft, clear, guessed):
                draft.trials |= guesses
                continue
            asked = [each for each in draft.held[1:] if draft.trials[each].by_model]
            is_proven = len(asked) >= ENOUGH_CALLS and draft.is_verified
            # Problems that have its keywords, but are nearer to each other, may be of a kind of their own.
            trusted = self.cases.linked_to(draft.held, clear) if is_proven else set()
            case = next((each for each in clear + unclear if each not in trusted), None)
            is_hopeless = len(draft.failed) >= min(len(draft.held) + 1, ENOUGH_CALLS) and len(draft.failed) > 1
            if case is None or is_hopeless or len(draft.declined - self.solved.keys()) >= ENOUGH_CALLS:
                return trusted
            if not self._ask(draft, case, is_clear=case in clear):
                draft.declined.add(case)

    def _untried(self, draft: Draft) -> tuple[list[Case], list[Case]]:
        """The cases that clearly fit a draft, and then one that is near, if its keywords are not known yet."""
        entry = draft.entry()
        keywords = Keywords([*(each for other, each in self.entries.items() if other is not draft), entry])
        near = self.cases.nearest(indexed_text(self.entries[draft]))
        untried = [case for case in near if case not in draft.trials and case not in draft.declined]
        related = self._related(draft)
        free = [case for case in untried if case in draft.shown or not self._belongs_to_another(case, related)]
        clear = [case for case in free if case in draft.shown or keywords.clearly_fits(entry, case.stems)]
        # One problem that the model has declined stands for the rest of its kind.
        judged = draft.declined | draft.trials.keys()
        clear = [case for case in clear if self.cases.nearest_of(case, judged) not in draft.declined]
        if len(draft.held) > _NEAREST_FIRST:  # Another formula in the same words would show among the furthest.
            clear.reverse()
        is_exploring = len(entry.examples) < 2 and not draft.declined and len(draft.failed) < 2
        return clear, [case for case in untried[:1] if is_exploring and case in free]

    def _related(self, draft: Draft) -> set[Draft]:
        """The drafts that have its function's name, or a problem in common with it."""
        namesakes = {other for other in self.entries if other.function_name == draft.function_name}
        return namesakes | {other for case in draft.held for other in self.solved.get(case, ())}

    def _belongs_to_another(self, case: Case, related: set[Draft]) -> bool:
        return case in self.solved and related.isdisjoint(self.solved[case])

    def _borrow_calls(self, draft: Draft) -> None:
        """Try the calls of functions that may be the same formula. If it gives their answers, the two will merge.

        Those are the functions with its name, its parameters, or a problem in common. Behaving alike is not enough,
        since any two ratios do.
        """
        parameters = {each.arg for each in draft.written.definition.args.args}
        related = self._related(draft) | {other for other in self.entries if _are_named_alike(draft, other)}
        calls = {}
        for case, owners in self.solved.items():
            for other, call in owners.items() if case not in draft.trials else ():
                names = _telling_names(call)
                if other in related or (names and names <= parameters):
                    calls[case] = as_call_of(draft.written.definition, call)
        values = self._values(draft, list(calls.values()))
        for case, call in calls.items():
            if draft.is_right(case, draft.convention.apply(values[call])):
                draft.trials[case] = Trial(call, values[call], by_model=False)
        if draft.held:  # The other function may take its arguments in another order, or in another form.
            draft.trials |= self._guess(draft, draft.held[0], [case for case in calls if case not in draft.trials])

    def _guess_from_each_kind_of_call(
        self, draft: Draft, cases: Sequence[Case], guessed: set[tuple[Case, Case]]
    ) -> dict[Case, Trial]:
        """New guesses, from one call for each set of words that has been passed. `guessed` remembers the tries."""
        by_words = {tuple(_WORD_IN_CALL.findall(draft.trials[case].call)): case for case in reversed(draft.held)}
        found: dict[Case, Trial] = {}
        for known in list(by_words.values())[-_MOST_KINDS_OF_CALL:]:
            new = [case for case in cases if (known, case) not in guessed and case not in found]
            guessed.update((known, case) for case in new)
            found |= self._guess(draft, known, new)
        return found

    def _guess(self, draft: Draft, known: Case, cases: Sequence[Case]) -> dict[Case, Trial]:
        """For each case that it can, a call that reproduces the answer, and not by chance."""
        calls = {case: guessed_calls(draft.trials[known].call, known.text, case) for case in cases}
        values = self._values(draft, [call for each in calls.values() for call in each])
        found = {}
        for case, its_calls in calls.items():
            results = {call: draft.convention.apply(values[call]) for call in its_calls}
            hits = [call for call, result in results.items() if case.is_reproduced_by(result)]
            if hits and is_beyond_chance(case, len(set(results.values())), results[hits[0]]):
                found[case] = Trial(hits[0], values[hits[0]], by_model=False)
        return found

    def _ask(self, draft: Draft, case: Case, is_clear: bool) -> bool:
        """Have the model call the function, as the compiled program would. False if it says that it does not fit."""
        with case.briefing():
            [step] = self.caller.attempt(case.problem, case.task, [draft.entry()], lambda _: is_clear).steps
        # A calculation around the call shows that the function is not for this problem.
        if not step.code or (step.name and not _is_one_call(step.code, draft.function_name)):
            return False
        value = self._values(draft, [step.code])[step.code] if step.name else None
        draft.trials[case] = Trial(step.code, value)
        if not draft.is_given:
            values = {each: trial.value for each, trial in draft.trials.items()}
            draft.convention = best_convention(values, self.cases.places, draft.written.function)
        return True

    def _values(self, draft: Draft, calls: Sequence[str]) -> dict[str, float | None]:
        """The values of the draft's calls so far, with those of these added."""
        if new := [call for call in calls if call not in draft.values]:
            given = [other.written for other in self.entries if other.is_given]
            source = definitions_for(draft.function_name, [*given, draft.written])
            draft.values |= zip(new, values_of(source, new), strict=True)
        return draft.values


def _is_one_call(code: str, name: str) -> bool:
    tree = ast.parse(code, mode="eval").body
    return isinstance(tree, ast.Call) and ast.unparse(tree.func) == name


def _are_named_alike(draft: Draft, other: Draft) -> bool:
    """Whether one entry's name has all the words of the other's."""
    shorter, longer = sorted([draft.written.name, other.written.name], key=len)
    is_telling = len(stems_of(shorter)) > 1 or shorter.isupper()  # "Ratio" is part of many names, but "ROA" is not.
    return is_telling and stems_of(shorter) <= stems_of(longer)


@lru_cache(maxsize=8192)
def _telling_names(call: str) -> frozenset[str]:
    """The names of a call's arguments, if they say what the quantities are. Any two ratios are alike on `a` and `b`."""
    names = frozenset(each.arg or "" for each in call_tree(call).keywords)
    return names if any(len(stem) > 2 for name in names for stem in stems_of(name)) else frozenset()
