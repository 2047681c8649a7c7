"""The learners of demonstrations: the nearest labelled rows, the nearest worked ones, and a fixed few."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from statistics import quantiles
from typing import Any

import dspy

from metareason.evaluate.fields import as_json
from metareason.evaluate.records import Record
from metareason.optimize.calls import demonstrations, judge_calls
from metareason.optimize.labelled import LabelledRows, answers_whole_problem
from metareason.optimize.options import Options
from metareason.optimize.splits import Splits
from metareason.optimize.training import Learned, Training, chosen_predictors, copy_of
from metareason.programs.adapter.prompts import Signature, marked
from metareason.programs.core.examples import NearestExamples, Row, give_examples, size_of
from metareason.programs.storage.learned import predictors_of
from metareason.programs.storage.saved_file import LARGEST_FILE
from metareason.signatures.frame import Stated, Working

LABELLED_DEMOS, WORKED_DEMOS, FIXED_DEMOS = 8, 3, 2
_MOST_WORKED, _MOST_FOR_FIXED = 500, 32  # The training problems that are run, unless `trials` says.
_WAVE = 8  # It is fixed, so that the result does not depend on the concurrency.
_MOST_CHARACTERS = LARGEST_FILE // 4  # Of all rows together, so that the program can be saved.
_NOTHING_SOLVED = "No training problem was solved, so there is no working to show. A stronger teacher may solve some."


def learn_labelled(program: dspy.Module, training: Training) -> Learned:
    """Show each call the nearest training rows with their labels. It calls no model."""
    labelled = LabelledRows(program, training.options.roles)
    rows = {group: list(labelled.rows(group, training.train).values()) for group in labelled.groups}
    candidate = _with_nearest(program, rows, training.options, LABELLED_DEMOS)
    if candidate is None:
        return Learned(notes=["No role can be shown a labelled example, or none fits in max_prompt_chars."])
    return Learned({"labelled examples": candidate})


def learn_worked(program: dspy.Module, training: Training) -> Learned:
    """The same, with the calls of a run in place of the bare row, where they led to a good score and have no fault."""
    labelled = LabelledRows(program, training.options.roles)
    if labelled.is_all_that_is_written(training.train[0]):
        return Learned()
    problems = training.train[: training.options.trials or _MOST_WORKED]
    records = training.run(program, problems, taught=True)
    worked = _demos_by_problem(program, problems, records)

    rows, has_news = {}, False
    for group in labelled.groups:
        by_problem = {place: [row] for place, row in labelled.rows(group, training.train).items()}
        for record in records:
            own = [demo for name in group for demo in worked[name].get(record.index, [])]
            if answers_whole_problem(labelled.predictors[group[0]]):
                own = [
                    {name: demo[name] for name in ("problem", "working", "answer") if name in demo} for demo in own[:1]
                ]
            if not own and record.index not in by_problem:
                own = _with_gold_outputs(program, group[0], problems[record.index], record, labelled)
            if own:
                by_problem[record.index], has_news = own, True
        rows[group] = [row for place in sorted(by_problem) for row in by_problem[place]]
    candidate = _with_nearest(program, rows, training.options, WORKED_DEMOS) if has_news else None
    if candidate is None:
        return Learned(notes=[_NOTHING_SOLVED] if records and not has_news else [])
    return Learned({"worked examples": candidate})


def runs_for_worked(splits: Splits, options: Options) -> int:
    return min(len(splits.train), options.trials or _MOST_WORKED)


def learn_fixed(program: dspy.Module, training: Training) -> Learned:
    """Give each role the same few of its own calls for every problem, so that a prefix cache keeps them."""
    options = training.options
    count = options.demos or FIXED_DEMOS
    problems = training.train[: options.trials or _MOST_FOR_FIXED]
    records: list[Record] = []
    for size in range(_WAVE, len(problems) + _WAVE, _WAVE):
        records = training.run(program, problems[:size], taught=True)
        if len(records) < len(problems[:size]) or sum(record.score >= 1 for record in records) >= 2 * count:
            break
    worked = _demos_by_problem(program, problems, records)

    candidate, has_news = copy_of(program), False
    for name, role in chosen_predictors(candidate, options.roles).items():
        calls = [demo for own in worked[name].values() for demo in own]
        calls.sort(key=lambda demo: not _shows_working(role.signature, demo))
        if demos := demos_that_fit(role, calls, count, options.max_prompt_chars):
            role.demos, has_news = demos, True
    if has_news:
        return Learned({"demonstrations": candidate})
    was_solved = any(worked.values())
    return Learned(notes=["No demonstration fits in max_prompt_chars." if was_solved else _NOTHING_SOLVED])


def runs_for_fixed(splits: Splits, options: Options) -> int:
    return min(len(splits.train), options.trials or _MOST_FOR_FIXED)


def demos_that_fit(predictor: dspy.Predict, demos: Iterable[Any], count: int, most_chars: int) -> list[Any]:
    """Up to `count` different demonstrations that fit beside the instruction. One is left out, never cut."""
    room = most_chars - len(predictor.signature.instructions)
    kept: list[Any] = []
    for demo in demos:
        if len(kept) < count and size_of(demo) <= room and demo not in kept:
            kept.append(demo)
            room -= size_of(demo)
    return kept


def _demos_by_problem(
    program: dspy.Module, problems: Sequence[dspy.Example], records: Sequence[Record]
) -> dict[str, dict[int, list[dspy.Example]]]:
    """For each predictor, up to two calls that are fit to be shown from each good record, by the record's index."""
    predictors, enough = predictors_of(program), _good_score(records)
    found: dict[str, dict[int, list[dspy.Example]]] = defaultdict(dict)
    for record in records:
        if record.failed or record.score < enough:
            continue
        for name, demos in demonstrations(program, problems[record.index], record, good=True).items():
            worked = [demo for demo in demos if _shows_working(predictors[name].signature, demo)] or demos
            if worked:
                found[name][record.index] = worked[:2]
    return found


def _good_score(records: Sequence[Record]) -> float:
    """The score from which a run is worth showing: that of the best quarter, and on a scale of 0 to 1, above 0."""
    scores = [record.score for record in records if not record.failed]
    if not any(scores):
        return 1
    upper_quarter = quantiles(scores, n=4, method="inclusive")[-1] if len(scores) > 1 else scores[0]
    return upper_quarter if min(scores) < 0 else max(upper_quarter, min(filter(None, scores)))


def _shows_working(signature: Signature, demo: Mapping[str, Any]) -> bool:
    """Whether a demonstration that should end on an answer has some working, and does end on it."""
    working, stated = marked(signature.output_fields, Working), marked(signature.output_fields, Stated)
    if not (working and stated):
        return True
    text, answer = str(demo.get(working) or "").strip(), str(demo.get(stated) or "")
    return bool(answer) and answer in text.rpartition("\n")[2] and len(text.replace(answer, "").split()) > 5


def _with_gold_outputs(
    program: dspy.Module, name: str, example: dspy.Example, record: Record, labelled: LabelledRows
) -> list[Any]:
    """The last call of a predictor whose inputs the program makes, with the example's labels in place of its reply."""
    gold = labelled.gold_outputs(name, example)
    calls = [call for call in judge_calls(program, example, record, good=False)[name] if call.outputs] if gold else []
    return [call.inputs | gold for call in calls[-1:]]


def _with_nearest(
    program: dspy.Module, rows: Mapping[tuple[str, ...], Sequence[Row]], options: Options, usual_count: int
) -> dspy.Module | None:
    """A copy in which each group of predictors is shown the nearest of its rows. None if no row fits any."""
    candidate, has_rows = copy_of(program), False
    predictors = predictors_of(candidate)
    for group, given in rows.items():
        signature = predictors[group[0]].signature
        room = options.max_prompt_chars - max(len(predictors[name].signature.instructions) for name in group)
        # They are JSON values from the start, so that a loaded program sends the same prompts.
        fitting = [row for row in (as_json(dict(row)) for row in given) if size_of(row) <= room]
        totals = accumulate(map(size_of, fitting))
        kept = [row for row, total in zip(fitting, totals, strict=True) if total <= _MOST_CHARACTERS / len(rows)]
        if not kept:
            continue
        inputs = [name for name in signature.input_fields if any(name in row for row in kept)]
        examples = NearestExamples(kept, inputs, options.demos or usual_count, room, options.embedder)
        for name in group:
            give_examples(predictors[name], examples)
        has_rows = True
    return candidate if has_rows else None
