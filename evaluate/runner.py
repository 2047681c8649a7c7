"""Running a program over problems."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import dspy

from metareason.evaluate.failing import ErrorStreak
from metareason.evaluate.folder import Folder, check_continues, open_folder
from metareason.evaluate.grading import Metric, check_metric
from metareason.evaluate.identity import describe_run
from metareason.evaluate.loop import as_finished
from metareason.evaluate.problems import Caller, prepare
from metareason.evaluate.progress import ProgressBar
from metareason.evaluate.reading import read_header, scan_records
from metareason.evaluate.records import HEADER_FILE, Header, Outcome, Place, Record
from metareason.evaluate.regrading import regrade
from metareason.evaluate.solving import Solver
from metareason.evaluate.totals import Summary, Totals
from metareason.runtime.branches import at_most
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import BudgetSpent, InputError, RunStopped
from metareason.runtime.models.local import is_local
from metareason.runtime.usage import Usage

MOST_CONCURRENCY = 1024
MOST_EPOCHS = 1024

Solve = Callable[[dspy.Example, Place], Record]

logger = logging.getLogger(__name__)


def run(
    program: dspy.Module,
    examples: Iterable[dspy.Example | Mapping[str, Any]],
    out: str | os.PathLike[str],
    *,
    metric: Metric | None = None,
    epochs: int = 1,
    seed: int | None = None,
    concurrency: int = 8,
    budget: Mapping[str, float] | None = None,
    judge: dspy.BaseLM | None = None,
    ray: bool | str = False,
    data_name: str = "",
    progress: bool = False,
) -> Summary:
    """Solve and score problems with DSPy's current model, recording each in a folder as it finishes.

    Called again with the same folder, it solves only the unfinished, failed and added problems and epochs.

    Args:
        program: Any `dspy.Module`.
        examples: Examples or dicts with the program's inputs. Without a metric, the program's outputs are compared
            with their fields of the same names, and all must match.
        out: The run folder.
        metric: A DSPy metric to score with. It may give any finite number, with or without feedback.
        epochs: How often each problem is solved, with fresh samples each time.
        seed: Each seed has samples of its own, and the same seed repeats them.
        concurrency: The most requests in flight, over all problems and branches.
        budget: Limits on the whole run's `calls`, `tokens`, `dollars` or `seconds`. All but the last count what the
            folder already holds. At a limit the run returns, with the reason in `stopped`.
        judge: A model for the answers that code cannot grade.
        ray: True to run on a local Ray instance, or the address of a cluster.
        data_name: What reports call the problems.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: An argument is unusable, the metric fails on every answer, or the folder is in use or holds a run
            with other settings.
        RunStopped: A key was refused or a server cannot be reached. Nothing was scored for that.
        MetareasonError: The folder cannot be written.

    Example:
        >>> run(MDToC(), load("gsm8k")[:50], out="runs/mdtoc").accuracy
    """
    solver, path = Solver(Caller(program), judge, metric, seed), Path(out).expanduser()
    problems = prepare(examples, program)
    limits = _check(solver, out, concurrency, epochs, budget or {})
    header = describe_run(program, problems, judge, data_name, metric=metric, epochs=epochs, seed=seed)
    if header.model is None and not header.role_models and header.state:
        raise InputError('No model is set. Call dspy.configure(lm=metareason.lm("local")) first.')
    if header.trained_on:
        logger.warning(
            "Warning: the program was compiled on %d of these %d problems. A score on training problems is too high.",
            *(header.trained_on, header.n),
        )
    if epochs > 1 and header.model and header.model.settings.get("temperature") == 0:
        logger.warning("Warning: at temperature 0 every epoch is likely to give the same answers.")
    _regrade_if_upgraded(path, header, problems)
    with open_folder(path, header, problems) as folder:
        pending, stopped = folder.pending(), None
        done = Totals.of(record for record in folder.records() if record.outcome is not Outcome.ERROR)
        meter = _meter(limits, done.usage + done.judge_usage)
        if pending:
            try:
                with (
                    _workers(solver, problems, header, concurrency, ray, limits) as solve,
                    _accounting(folder, meter),
                    meter.running(),
                    ProgressBar(done, header.n * epochs, progress) as bar,
                    closing(
                        as_finished(lambda place: solve(problems[place[1]], place), pending, concurrency)
                    ) as records,
                ):
                    _record(records, folder, bar, done)
            except BudgetSpent as error:
                stopped = str(error)
        return folder.finish(meter.paid, stopped)


def _regrade_if_upgraded(path: Path, header: Header, problems: Sequence[dspy.Example]) -> None:
    """Before records are added to a run that an earlier release graded, score its answers with today's grader."""
    if not (path / HEADER_FILE).exists():
        return
    old = read_header(path)
    has_records = next(scan_records(path, old), None) is not None
    if old.grader and old.grader != header.grader and has_records and check_continues(path, old, header, problems):
        changed = len(regrade(path).changes)
        logger.warning("The grader is newer than %s, so it was scored again. %d outcomes changed.", path, changed)


@contextmanager
def _accounting(folder: Folder, meter: Meter) -> Iterator[None]:
    """A kill leaves no time to say that paid requests have no record. So that is said first, and then taken back."""
    lost = folder.header.paid_is_lower_bound
    folder.mark_paid(lower_bound=True)
    try:
        yield
    except RunStopped:
        folder.mark_paid(lower_bound=lost or meter.paid.tokens > folder.tokens_paid)
        raise
    folder.mark_paid(lower_bound=lost)


def _check(
    solver: Solver,
    out: Any,
    concurrency: int,
    epochs: int,
    budget: Mapping[str, float],
) -> Budget:
    if not os.fspath(out).strip():
        raise InputError("The run folder's name is empty.")
    if not isinstance(concurrency, int) or not 1 <= concurrency <= MOST_CONCURRENCY:
        raise InputError(f"The concurrency must be a whole number from 1 to {MOST_CONCURRENCY}, not {concurrency!r}.")
    if not isinstance(solver.judge, dspy.BaseLM | None):
        raise InputError("The judge must be a dspy.LM, such as metareason.lm(NAME).")
    if not isinstance(epochs, int) or not 1 <= epochs <= MOST_EPOCHS:
        raise InputError(f"The epochs must be a whole number from 1 to {MOST_EPOCHS}, not {epochs!r}.")
    if not isinstance(solver.seed, int | None):
        raise InputError(f"The seed must be a whole number, not {solver.seed!r}.")
    if solver.metric is not None:
        check_metric(solver.metric)
    if solver.metric is not None and solver.judge:
        raise InputError("A metric scores every answer, which leaves none for a judge. Give only one of them.")
    kinds = [field.name for field in fields(Budget)]
    if not isinstance(budget, Mapping):
        raise InputError('The budget must name its limits, as in {"tokens": 100_000}.')
    for name, limit in budget.items():
        if name not in kinds or not isinstance(limit, int | float):
            raise InputError(f"A budget is a number of {', '.join(kinds)}, and {name}={limit!r} is not that.")
    return Budget(**budget)  # type: ignore[arg-type]


def _meter(budget: Budget, spent: Usage) -> Meter:
    """The whole run's meter. It starts from what is recorded, so that resuming does not grant the budget anew."""
    meter = Meter(budget, fatal=True)
    meter.usage, meter.admitted = spent, spent.calls - spent.failed
    return meter


@contextmanager
def _workers(
    solver: Solver, problems: Sequence[dspy.Example], header: Header, requests: int, ray: bool | str, budget: Budget
) -> Iterator[Solve]:
    if not ray:
        with at_most(requests):
            yield solver
        return
    from metareason.evaluate.cluster import on_ray

    weights = any(
        model and is_local(model.name) for model in (header.model, header.judge, *header.role_models.values())
    )
    tasks, address = {type(example["task"]) for example in problems}, None if ray is True else ray
    with on_ray(solver, tasks, address, requests, one_a_node=weights, dollars=budget.dollars) as solve:
        yield solve


def _record(records: Iterable[Record], folder: Folder, bar: ProgressBar, done: Totals) -> None:
    spent = done.usage + done.judge_usage
    streak = ErrorStreak(metric_works=bool(done.outcomes[Outcome.RIGHT] + done.outcomes[Outcome.WRONG]))
    for record in records:
        spent += record.usage + record.judge_usage
        _check_one_model(spent, folder.path)
        is_new = folder.add(record)
        bar.add(record)
        # A problem that fails again, on resuming or in a later epoch, says nothing about the others.
        streak.add(record, counts=is_new and not record.epoch)
    streak.check_metric()


def _check_one_model(usage: Usage, folder: Path) -> None:
    """Raise `InputError` if replies to one name have come from two models, whose scores must not be mixed."""
    for role in usage.roles.values():
        for asked, names in role.models.items():
            if len(names) > 1:
                raise InputError(
                    f"{asked} has answered as {' and as '.join(names)}, and a run keeps to one model. {folder} keeps "
                    "the records of the first. Restore that model, or use another folder with --no-cache."
                )
