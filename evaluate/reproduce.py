"""Running the cells of a paper's table, each in a run folder of its own."""

import functools
import inspect
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dspy

from metareason.data import load
from metareason.evaluate.estimate import Estimate, assumed, scaled
from metareason.evaluate.folder import check_continues
from metareason.evaluate.identity import describe_run
from metareason.evaluate.papers import Cell
from metareason.evaluate.records import HEADER_FILE, Outcome, read_header, read_run
from metareason.evaluate.runner import budget_left, run
from metareason.evaluate.totals import Result, Totals
from metareason.programs.baselines.few_shot import choose_examples
from metareason.programs.core.program import Common
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.errors import InputError
from metareason.runtime.usage import Usage


@dataclass(frozen=True)
class Job:
    """A cell that is ready to run."""

    cell: Cell
    program: dspy.Module
    problems: list[dspy.Example]

    def folder(self, out: Path) -> Path:
        return out / self.cell.data / self.cell.row


def with_settings(cells: Sequence[Cell], settings: Mapping[str, Any]) -> list[Cell]:
    """The cells, with each setting given to those whose program has it. Raises `InputError` if none has."""
    names = [
        {*inspect.signature(PROGRAMS[cell.program].__init__).parameters, *Common.__annotations__} for cell in cells
    ]
    for name in settings.keys() - set().union(*names):
        raise InputError(f"None of the selected rows has a setting {name!r}.")
    return [
        replace(cell, settings={**cell.settings, **{name: settings[name] for name in settings.keys() & own}})
        for cell, own in zip(cells, names, strict=True)
    ]


def pilots(jobs: Sequence[Job], out: Path, size: int) -> list[Job]:
    """The jobs, cut to their first problems. The whole run keeps those records. A larger run needs no pilot."""
    cut = [replace(job, problems=job.problems[:size]) for job in jobs]
    begun = [read_header(job.folder(out)).n if (job.folder(out) / HEADER_FILE).exists() else 0 for job in jobs]
    return [job for job, n in zip(cut, begun, strict=True) if n <= len(job.problems)]


def prepare_jobs(cells: Sequence[Cell], data_dir: str | None, limit: int | None, seed: int | None) -> list[Job]:
    """Load all the data and build every program, so that a fault in either is met before anything is spent."""
    split = functools.cache(lambda data, name: load(data, name, data_dir))
    jobs = []
    for cell in cells:
        problems, settings = list(split(cell.data, "test")), dict(cell.settings)
        if cell.program == "few-shot" and "examples" not in settings:
            settings["examples"] = choose_examples(split(cell.data, "train"), problems) or None
        if seed is not None:
            random.Random(seed).shuffle(problems)
        jobs.append(Job(cell, PROGRAMS[cell.program](**settings), problems[:limit]))
    return jobs


def survey(job: Job, out: Path | None) -> tuple[Usage, Estimate]:
    """What the job's folder has spent, and what the rest is likely to cost with DSPy's current model.

    Raises `InputError` if the folder holds a run that the job cannot continue.
    """
    earlier = read_run(job.folder(out)) if out and (job.folder(out) / HEADER_FILE).exists() else None
    if earlier and earlier.records:
        header = describe_run(job.program, job.problems, None, job.cell.data)
        check_continues(earlier.folder, earlier.header, header, job.problems)
        if done := [record for record in earlier.records if record.outcome is not Outcome.ERROR]:
            spent = Totals.of(done).usage
            return spent, scaled([record.usage for record in done], len(job.problems) - len(done))
    return Usage(), assumed(job.cell, job.problems, dspy.settings.lm)


def run_jobs(
    jobs: Sequence[Job], out: Path, spent: Sequence[Usage], budget: Mapping[str, float], concurrency: int
) -> Iterator[Result]:
    """Run the jobs in turn, and end early once the budget is used up.

    `spent` is what each folder already holds. It counts towards the budget, so resuming does not grant that anew.
    """
    spent, started = list(spent), time.monotonic()
    for index, job in enumerate(jobs):
        others = sum(spent[:index] + spent[index + 1 :], Usage())
        if (left := budget_left(budget, others, started)) is None:
            return
        result = run(
            job.program,
            job.problems,
            job.folder(out),
            concurrency=concurrency,
            budget=left,
            data_name=job.cell.data,
            progress=True,
        )
        spent[index] = result.usage
        yield result
        if result.stopped:
            return
