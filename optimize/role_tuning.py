"""The learner that tunes a role on its own recorded calls, without running the rest of the program.

Scored through the whole program, one role's change is hidden by the repairs and the vote that follow it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from statistics import fmean
from typing import Any

import dspy

from metareason.optimize.instructions import VALIDATION, learn_instructions
from metareason.optimize.options import Options
from metareason.optimize.role_cases import RoleAlone, RoleCase, ScoredRole, scored_roles
from metareason.optimize.training import Learned, Training, chosen_predictors, copy_of
from metareason.programs.core.examples import text_of
from metareason.programs.core.program import MATH
from metareason.programs.core.role import Role
from metareason.programs.storage.learned import predictors_of

DEMO_SETS = 4
MOST_PROBLEMS = 48  # The most that the whole program is run on, to gather cases.
_WAVE = 4  # It is fixed, so that the cases do not depend on the concurrency.
_ENOUGH_CASES = 48


def roles_scored_alone(
    program: dspy.Module, examples: Sequence[dspy.Example], options: Options
) -> dict[str, ScoredRole]:
    """The chosen roles that `learn_roles` can tune on these problems, by name. It calls no model."""
    task = (examples[0].get("task") if examples else None) or MATH
    names = {id(role): name for name, role in chosen_predictors(program, options.roles).items()}
    found = scored_roles(program, task, options.metric)
    return {names[id(scored.role)]: scored for scored in found if id(scored.role) in names}


def learn_roles(program: dspy.Module, training: Training) -> Learned:
    """Tune each role that can be scored alone: by GEPA if there is a writer, or else by trying demonstrations.

    The candidate has every role that gained. It uses only training problems, and half of them rank its trials.
    """
    roles = roles_scored_alone(program, training.train, training.options)
    has_writer = training.options.reflection_model or training.options.teacher
    tuned: dict[str, Role] = {}
    notes: list[str] = []
    for name, by_problem in _gather_cases(program, roles, training).items():
        scored = roles[name]
        train, validation = (_mixed(by_problem[half::2], scored.balanced) for half in (0, 1))
        if not (train and validation):
            notes.append(f"The {name} had too few calls that could be scored, so it was not tuned alone.")
            continue
        training.say(f"Tuning the {name} on {len(train) + len(validation)} of its own calls.")
        options = training.options.model_copy(update={"metric": scored.metric, "roles": None})
        own = Training(_examples(train), _examples(validation[:VALIDATION]), options, training.say)
        start = RoleAlone(scored.role)
        if has_writer:
            learned = learn_instructions(start, own)
            rivals = list(learned.candidates.values())
            notes += learned.notes
        else:
            rivals = list(_with_demos(start, train, options))
        best = _best_of(start, rivals, own)
        if best is start:
            notes.append(f"On its own calls, nothing that was tried for the {name} did better.")
        else:
            tuned[name] = best.role
    if not tuned:
        return Learned(notes=notes)
    candidate = copy_of(program)
    for name, role in tuned.items():
        predictor = predictors_of(candidate)[name]
        predictor.signature, predictor.demos = role.signature, role.demos
    return Learned({f"{' and '.join(tuned)} tuned alone": candidate}, notes)


def _gather_cases(
    program: dspy.Module, roles: dict[str, ScoredRole], training: Training
) -> dict[str, list[list[RoleCase]]]:
    """Run problems until there are enough cases. For each role that was called, its cases by problem."""
    cases: dict[str, list[list[RoleCase]]] = {name: [] for name in roles}
    called: set[int] = set()
    problems = training.train[:MOST_PROBLEMS] if roles else []
    for start in range(0, len(problems), _WAVE):
        wave = problems[start : start + _WAVE]
        records = training.run(program, wave)
        for record in records:
            called.update(id(predictor) for predictor, _, _ in record.trace)
            for name, scored in roles.items():
                if found := list(scored.cases(wave[record.index], record)):
                    cases[name].append(found)
        counts = [len(_mixed(cases[name], each.balanced)) for name, each in roles.items() if id(each.role) in called]
        if len(records) < len(wave) or all(count >= _ENOUGH_CASES for count in counts):
            break
    return {name: cases[name] for name, scored in roles.items() if id(scored.role) in called}


def _mixed(by_problem: list[list[RoleCase]], balanced: bool) -> list[RoleCase]:
    """The cases, taken from each problem in turn. If `balanced`, both verdicts are as common, and they alternate."""
    cases = [case for case in chain.from_iterable(zip_longest(*by_problem)) if case]
    if not balanced:
        return cases
    approvals, rejections = ([case for case in cases if case.kind is verdict] for verdict in (True, False))
    return list(chain.from_iterable(zip(approvals, rejections, strict=False)))


def _examples(cases: Sequence[RoleCase]) -> list[dspy.Example]:
    return [case.example for case in cases]


def _with_demos(start: RoleAlone, cases: Sequence[RoleCase], options: Options) -> Iterator[dspy.Module]:
    """Copies of the role with its best calls of each kind as demonstrations, then its next best, and so on."""
    by_kind: dict[Any, list[Any]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: -case.merit):
        if case.demo and case.demo not in by_kind[case.kind]:
            by_kind[case.kind].append(case.demo)
    most = len(by_kind) if options.demos is None else options.demos
    for _ in range(options.trials or DEMO_SETS):
        demos: list[Any] = []
        room = options.max_prompt_chars - len(start.role.signature.instructions)
        while len(demos) < most and any(by_kind.values()):
            for waiting in by_kind.values():
                if waiting and len(demos) < most:
                    demo = waiting.pop(0)
                    size = len(text_of(demo, list(start.role.signature.fields)))
                    if size <= room:  # One that does not fit is left out, and never cut.
                        demos.append(demo)
                        room -= size
        if demos:
            rival = copy_of(start)
            rival.role.demos = demos
            yield rival


def _best_of(start: RoleAlone, rivals: list[dspy.Module], training: Training) -> dspy.Module:
    """The one with the best mean score on validation. A tie goes to the earlier, and so to the start.

    If the budget ends before any rival is scored, the first is returned, for the whole program's race to judge.
    """
    scored = []
    for each in [start, *rivals] if rivals else []:
        records = training.run(each, training.validation)
        if len(records) < len(training.validation):
            break
        scored.append((fmean(record.score for record in records), each))
    if len(scored) < 2:
        return rivals[0] if rivals else start
    return max(scored, key=lambda pair: pair[0])[1]
