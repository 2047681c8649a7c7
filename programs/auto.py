"""Auto: spend in proportion to difficulty."""

import functools
import logging
from collections.abc import Sequence
from typing import Annotated, Unpack

import dspy
from pydantic import BeforeValidator, Field

from metareason.metrics import Task
from metareason.programs.core.interpreter import GivenTools
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose, why_unanswered
from metareason.programs.core.solutions import finished_nodes
from metareason.programs.core.steps import Step
from metareason.programs.scaling.attempts import Attempt, respelled
from metareason.programs.scaling.policy import Policy, Standing
from metareason.programs.scaling.ways import Way, Ways, name_of
from metareason.runtime.branches import fan_out
from metareason.runtime.budget import active_meters

WayList = Annotated[
    list[str | Way],
    Field(min_length=1),
    BeforeValidator(lambda ways: ways.replace(",", " ").split() if isinstance(ways, str) else ways),
]


class Auto(Program):
    """Make attempts until one answer leads, and say how sure it is.

    Args:
        attempts: The most attempts.
        ways: How attempts are made, in turn: `sample`, `reread`, `free`, `think`, `program`, `loop`, `concept`, or
            your own function of `(problem, task)`. The default is the first three, or `loop` where there are tools.
        review: Whether the reviewer compares the two leading solutions when the vote ends less than one apart.
        policy: When to stop, and how to weigh. `compile(..., optimizer="spending")` fits one to your model.
        tools: Functions that programs may call, as for `MethodologyLoop`.

    Example:
        >>> Auto(min_confidence=0.8)(problem="How many primes are below 30?").confidence
    """

    @configured
    def __init__(
        self,
        attempts: Count = 16,
        *,
        ways: WayList | None = None,
        review: bool = False,
        policy: Policy | None = None,
        tools: GivenTools = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.attempts, self.review, self.policy, self.ways = attempts, review, policy, Ways(ways or (), tools)
        for way in policy.order if policy else ():
            name_of(way)
        self.settings |= {"ways": list(self.ways.names) or None, "policy": policy and policy.model_dump(mode="json")}

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        policy, meter = self.policy_for(task), active_meters()[-1]
        calibrated = policy.model is not None and _is_its_model(policy.model, self.ways.model_name(policy.order))
        made: list[Attempt] = []
        attempts: list[Attempt] = []
        steps: list[Step] = []
        while not meter.stopped and (wave := policy.next_ways(attempts, self.attempts, self.min_confidence)):
            for attempt, shown in fan_out(lambda way: self.ways.attempt(way, problem, task), wave, start=len(made)):
                if attempt.tokens or attempt.answer or not meter.stopped:  # Or the budget never let it start.
                    made.append(attempt)
                steps += shown
            attempts = respelled(made, task)

        standing = policy.standing(attempts)
        stopped = policy.reason_to_stop(attempts, self.min_confidence) or "no attempt was left"
        if (
            self.review
            and len(standing.votes) > 1
            and standing.lead < 1
            and standing.confidence < 1
            and not meter.stopped
        ):
            verdict, shown = self.ways.review(list(standing.votes)[:2], attempts, steps, problem, task)
            attempts, steps = [*attempts, verdict], steps + shown
            standing = policy.standing(attempts)
            stopped += "; the reviewer then cast a vote" if verdict.answer else ""
        return dspy.Prediction(
            answer=standing.answer,
            solution=next((node.text for node in finished_nodes(*steps) if node.answer == standing.answer), ""),
            votes=standing.votes,
            confidence=standing.confidence,
            calibrated=calibrated,
            attempts=attempts,
            steps=steps,
            stopped=stopped + _upset(standing) if standing.answer else _why_no_answer(made, steps),
        )

    def policy_for(self, task: Task) -> Policy:
        """The policy that it follows on such a task."""
        policy, ways = self.policy, self.ways.names
        if not ways and (task.tools() or self.ways.loop.tools):
            ways = ("loop",)
        if policy is None:
            # Where an answer can be proved, one attempt may be enough.
            policy = Policy() if type(task).proves is Task.proves else Policy(first=1)
            return policy.model_copy(update={"order": ways or policy.order})
        within_reach = ways[: self.attempts][: self.budget.calls]
        if ways and not set(within_reach) <= set(policy.order) <= set(ways):
            return policy.model_copy(update={"order": ways, "model": None})
        return policy


def _upset(standing: Standing) -> str:
    """Why the answer won, if the counts do not show it."""
    (answer, votes), *rivals = standing.votes.items()
    rival = next((other for other, count in rivals if count >= votes), None)
    if rival is None or standing.confidence == 1:
        return ""
    if standing.weighed[answer] == standing.weighed[rival]:
        return "; a tie goes to the earlier answer"
    return f"; its votes weigh {standing.weighed[answer]:.2f}, against {standing.weighed[rival]:.2f} for {rival}"


def _why_no_answer(made: Sequence[Attempt], steps: Sequence[Step]) -> str:
    return "every answer broke the task's rules" if any(each.answer for each in made) else why_unanswered(steps)


@functools.cache
def _is_its_model(fitted: str, running: str) -> bool:
    """Warns, once, if it is not."""
    if fitted != running:
        message = "This program's spending was fitted on %s, not %s, so its confidence is not calibrated. Fit it again."
        logging.getLogger(__name__).warning(message, fitted, running)
    return fitted == running
