"""Checking a solution that someone else wrote."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from metareason.metrics.checks.arithmetic import MAX_CHARACTERS
from metareason.metrics.checks.passage import sets_own_rules
from metareason.metrics.steps import CHECKERS
from metareason.metrics.steps.checker import run_checkers
from metareason.runtime.errors import InputError

MAX_STEPS = 1000
_NUMBERED = re.compile(r"[#* ]*(?:step \d+|\d+[.)] )", re.IGNORECASE)
_GOES_ON = re.compile(r"\s*(?:[=+×]|\\\[|\$\$|\\begin)")
_BULLET_OR_SIGN = re.compile(r"\s*[-*] ")
_OPEN_SUM = re.compile(r"(?:^|[=a-z:] ?)[\d.,]+(?: ?[-+*×/] ?[\d.,]+)+$|^[^=]*\d$")
_UNFINISHED = ("=", "+", "-", "*", "×", ":", "...", "…")


@dataclass(frozen=True)
class CheckedStep:
    """One step, and what was found.

    Attributes:
        verdict: `proved` means that the equations that code could read all hold, not that they are the right ones.
            Only a model's opinion is `accepted` or `rejected`.
        reason: What is wrong with it, if anything.
    """

    text: str
    verdict: Literal["proved", "refuted", "not checked", "accepted", "rejected"]
    reason: str = ""

    @property
    def is_wrong(self) -> bool:
        return self.verdict in ("refuted", "rejected")

    @property
    def judged_by(self) -> Literal["code", "model"] | None:
        if self.verdict == "not checked":
            return None
        return "code" if self.verdict in ("proved", "refuted") else "model"


@dataclass(frozen=True)
class CheckedSolution:
    """The verdict on each step. A solution with no `first_wrong` step is not thereby right."""

    steps: tuple[CheckedStep, ...]

    @property
    def first_wrong(self) -> int | None:
        """The index, from 0, of the first step that is wrong."""
        return next((index for index, step in enumerate(self.steps) if step.is_wrong), None)

    @property
    def reason(self) -> str:
        """What is wrong with that step, or else how much was checked."""
        if self.first_wrong is not None:
            return self.steps[self.first_wrong].reason
        checked = sum(step.judged_by is not None for step in self.steps)
        return f"No fault was found in {checked} of {len(self.steps)} steps checked. The solution may still be wrong."


def check_solution(problem: str, steps: str | Sequence[str]) -> CheckedSolution:
    """Check the arithmetic and the algebra of each step, without a model.

    Args:
        problem: What was asked. It may be empty.
        steps: A list of steps, or one text. A text is split at blank lines and numbered steps, or else into lines.

    Raises:
        InputError: If there is no step, or the solution has over 1,000 steps or 100,000 characters.

    Example:
        >>> check_solution("What is 3 * 4 + 1?", ["3 * 4 = 14", "14 + 1 = 15"]).first_wrong
        0
    """
    if not isinstance(problem, str):
        raise InputError(f"The problem must be text, not {type(problem).__name__}.")
    texts = read_steps(steps)
    if sets_own_rules(problem):
        return CheckedSolution(tuple(CheckedStep(text, "not checked") for text in texts))
    checked = []
    for index, text in enumerate(texts):
        check = run_checkers(CHECKERS, text, [problem, *texts[:index]])
        if check.holds is None:
            checked.append(CheckedStep(text, "not checked"))
        else:
            checked.append(CheckedStep(text, "proved" if check.holds else "refuted", check.reason))
    return CheckedSolution(tuple(checked))


def read_steps(steps: str | Sequence[str]) -> list[str]:
    """The steps as a list. Raises `InputError` if they cannot be checked."""
    parts = [steps] if isinstance(steps, str) else steps
    if not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        raise InputError("The steps must be one text or a list of texts.")
    if (size := sum(map(len, parts))) > MAX_CHARACTERS:
        raise InputError(f"The solution has {size:,} characters, and the limit is {MAX_CHARACTERS:,}.")
    texts = _split(steps) if isinstance(steps, str) else list(steps)
    if len(texts) > MAX_STEPS:
        raise InputError(f"The solution has {len(texts):,} steps, and the limit is {MAX_STEPS:,}.")
    if not any(map(str.strip, texts)):
        raise InputError("The solution is empty.")
    return texts


def _split(text: str) -> list[str]:
    """A display, or a calculation that runs over several lines, stays in one step."""
    lines = [line.rstrip() for line in text.strip().splitlines()]
    by_line = all(lines) and sum(bool(_NUMBERED.match(line)) for line in lines) < 2
    steps: list[list[str]] = []
    before, depth, dollars = "", 0, 0
    for line in lines:
        begins = by_line or not before or _NUMBERED.match(line)
        goes_on = depth > 0 or dollars % 2 or _continues(before, line)
        if line and (not steps or (begins and not goes_on)):
            steps.append([])
        if line:
            steps[-1].append(line)
        depth += len(re.findall(r"(?<!\\)\\\[|\\begin\{", line)) - len(re.findall(r"\\\]|\\end\{", line))
        before, dollars = line, dollars + line.count("$$")
    return ["\n".join(step) for step in steps]


def _continues(before: str, line: str) -> bool:
    if _BULLET_OR_SIGN.match(line) and _OPEN_SUM.search(before[-200:]):
        return True
    return bool(before and (_GOES_ON.match(line) or before.endswith(_UNFINISHED)))
