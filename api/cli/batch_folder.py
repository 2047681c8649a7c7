"""What `batch` keeps beside its output, so that it resumes even after the table was edited.

A run's problems are fixed. So the folder holds numbered runs, each over the problems that those before it had not
answered, and an answer is found by its problem's text.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import dspy

from metareason.cli.batch_rows import Problem
from metareason.data import fingerprint
from metareason.evaluate.identity import describe_run, differences
from metareason.evaluate.problems import prepare
from metareason.evaluate.reading import Run, read_run
from metareason.evaluate.records import HEADER_FILE, Outcome, Record
from metareason.runtime.errors import InputError


class BatchFolder:
    """The folder of one output file."""

    def __init__(self, out: Path) -> None:
        self.out, self.path = out, out.with_name(f"{out.name}.run")
        self._stamp = self.path / "output.sha256"

    def next_run(self, program: dspy.Module, problems: Sequence[Problem]) -> tuple[Path, list[dspy.Example]]:
        """The run folder to begin or continue, and its examples. There are none if every problem is answered."""
        runs = self._runs()
        self._check_settings(program, prepare([problems[0].example], program), runs)
        if not (left := _unanswered(problems, runs)):
            return self.path, []
        # A run with nothing but errors binds no one to its settings, which may have caused them.
        if runs and (_answered(runs[-1]) or not runs[-1].records):
            examples = _unanswered(problems, runs[:-1])
            if fingerprint(prepare(examples, program)) == runs[-1].header.fingerprint:
                return runs[-1].folder, examples
        return self.path / str(int(runs[-1].folder.name) + 1 if runs else 1), left

    def records(self) -> dict[str, Record]:
        """The latest record of each problem, by its text."""
        return {record.problem: record for run in self._runs() for record in run.records}

    def check_output_is_ours(self) -> None:
        """Raise `InputError` if writing the output would lose someone's work."""
        if not self.out.exists() or not self.out.stat().st_size:
            return
        if not self._stamp.exists():
            raise InputError(f"{self.out} exists, and batch did not write it. Move it, or give --out another name.")
        if self._stamp.read_bytes() != self._digest():
            raise InputError(
                f"{self.out} was changed after batch wrote it. Rename or delete it, and run the same command. "
                f"The answers so far are kept in {self.path}."
            )

    def note_output(self) -> None:
        """Remember the output as we wrote it."""
        self.path.mkdir(exist_ok=True)
        self._stamp.write_bytes(self._digest())

    def _digest(self) -> bytes:
        return hashlib.sha256(self.out.read_bytes()).hexdigest().encode()

    def _runs(self) -> list[Run]:
        folders = [header.parent for header in self.path.glob(f"*/{HEADER_FILE}") if header.parent.name.isdecimal()]
        return [read_run(folder) for folder in sorted(folders, key=lambda folder: int(folder.name))]

    def _check_settings(self, program: dspy.Module, examples: list[dspy.Example], runs: list[Run]) -> None:
        new = describe_run(program, examples, None, "")
        for run in filter(_answered, runs):
            old = run.header.model_copy(update={"n": new.n, "fingerprint": new.fingerprint})
            if found := differences(old, new, examples):
                raise InputError(
                    f"{self.out} was begun with other settings: {'; '.join(found)}. "
                    f"Restore them, give --out another name, or delete it and {self.path} to start again."
                )


def _answered(run: Run) -> set[str]:
    return {record.problem for record in run.records if record.outcome is not Outcome.ERROR}


def _unanswered(problems: Sequence[Problem], runs: list[Run]) -> list[dspy.Example]:
    answered = {text for run in runs for text in _answered(run)}
    return [problem.example for problem in problems if problem.text not in answered]
