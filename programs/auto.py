"""Auto: spend in proportion to difficulty."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Unpack

import dspy
from pydantic import BeforeValidator, Field

from metareason.metrics import Task
from metareason.programs.core.attempts import Attempt
from metareason.programs.core.briefing import briefing
from metareason.programs.core.conditions import prompt_of, sampling, settings_of, short_hash, stable_json
from metareason.programs.core.interpreter import GivenTools
from metareason.programs.core.policy import Policy
from metareason.programs.core.program import MATH, Program, can_prove
from metareason.programs.core.result import Result
from metareason.programs.core.role import roles
from metareason.programs.core.settings import Common, Count, configured
from metareason.programs.function_caller import FUNCTION_ODDS, VERIFIED, FunctionCaller
from metareason.programs.methodologies import Methodology, read_methodologies
from metareason.programs.ways import PART_OF_WAY, Way, Ways, name_of
from metareason.runtime.branches import fan_out
from metareason.runtime.budget import active_meters
from metareason.runtime.calls import users_adapter
from metareason.runtime.errors import InputError, StopReason

WayList = Annotated[
    list[str | Way],
    Field(min_length=1),
    BeforeValidator(lambda ways: ways.replace(",", " ").split() if isinstance(ways, str) else ways),
]

_MOST_ATTEMPTS_WITH_FUNCTION = 3
_WEIGHT_OF_VERIFIED = 10  # As a logarithm. Attempts that lack a house rule agree with each other, and must not win.


class Auto(Program):
    """Make attempts until one answer leads, and say how sure it is.

    Args:
        attempts: The most attempts.
        ways: How attempts are made, in turn: `sample`, `reread`, `free`, `think`, `program`, `loop`, `concept`, or
            your own function of `(problem, task)`. The default is the first three, or `loop` where there are tools.
        review: Whether the reviewer compares the two leading solutions when the vote ends less than one apart. A
            replay leaves its vote out.
        policy: When to stop, and how to weigh. `compile(..., optimizer="spending")` fits one to your model. If
            `ways` names others than its `order`, `ways` is followed and the confidence is not calibrated.
        tools: Functions that programs may call, as for `MethodologyLoop`.
        methodologies: A Markdown file or a list of entries with functions, written by you or learned by `compile`.
            The model is first asked to call one. A call of a verified function settles the answer, and that of any
            other is one vote. Where none fits, the attempts are made as usual.

    Example:
        >>> Auto(min_confidence=0.8)(problem="How many primes are below 30?").confidence
    """

    functions: FunctionCaller | None = None

    @configured
    def __init__(
        self,
        attempts: Count = 16,
        *,
        ways: WayList | None = None,
        review: bool = False,
        policy: Policy | None = None,
        tools: GivenTools = None,
        methodologies: Path | list[Methodology] | None = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.attempts, self.review, self.policy = attempts, review, policy
        self.ways = Ways(ways or (), tools)
        for way in policy.order if policy else ():
            name_of(way)
        self.settings["ways"] = list(self.ways.names) or None
        self.settings["policy"] = policy and policy.model_dump(mode="json")
        self.add_parts_for(MATH)
        if review:
            self.ways.add_part("reviewer")
        del self.settings["methodologies"]  # A program with none keeps the identity that its run folders know.
        if isinstance(methodologies, Path):
            methodologies = read_methodologies(methodologies)
        if methodologies is not None:
            self.use_methodologies(methodologies)

    def use_methodologies(self, entries: Sequence[Methodology]) -> None:
        """Replace its methodologies. Raises `InputError` if none of them has a function."""
        if not any(entry.function for entry in entries):
            raise InputError(
                "Auto calls the functions of methodologies, and none of these has one. Give an entry a code block "
                "that only defines a Python function, or use CoM."
            )
        self.functions = self.functions or FunctionCaller()
        self.functions.use(entries)
        self.settings["methodologies"] = [entry.model_dump(mode="json") for entry in entries]

    def methodologies(self) -> list[Methodology]:
        """The methodologies that it was given, or has learned."""
        return list(self.functions.entries) if self.functions else []

    def forward(self, problem: str, task: Task = MATH) -> Result:
        policy = self.policy_for(task)
        called = self.functions(problem=problem, task=task).attempt if self.functions else None
        if called is None or called.answer is None:
            result = self._vote(policy, [], problem, task)
            result.steps = [*(called.steps if called else ()), *result.steps]
        elif called.signals.get(VERIFIED):
            result = self._follow(policy, called, problem, task)
        else:
            result = self._vote(policy, [called], problem, task)
        result.calibrated = self._is_calibrated(policy)
        return result

    def _attempts(self, policy: Policy, made: list[Attempt], most: int, problem: str, task: Task) -> list[Attempt]:
        """The attempts that were `made`, and as many more as the policy asks for."""
        attempts, meter = list(made), active_meters()[-1]
        while not meter.stopped and (ways := policy.next_ways(attempts, task, most, self.min_confidence)):
            wave = fan_out(lambda way: self.ways.attempt(way, problem, task), ways, start=len(attempts))
            # An attempt that the budget never let start does not count.
            attempts += [each for each in wave if each.tokens or each.answer or not meter.stopped]
        return attempts

    def _follow(self, policy: Policy, called: Attempt, problem: str, task: Task) -> Result:
        """The answer of a verified function. Other attempts are made only to bring it up to `min_confidence`."""
        weights = policy.weights | {VERIFIED: _WEIGHT_OF_VERIFIED}
        policy = policy.model_copy(update={"first": 1, "lead": 0, "weights": weights})
        most = min(self.attempts, _MOST_ATTEMPTS_WITH_FUNCTION)
        result = policy.decide(self._attempts(policy, [called], most, problem, task), task, self.min_confidence)
        if result.stop_reason is not StopReason.PROVED:
            result.stop_reason, result.decision = StopReason.SETTLED, ""
            result.stopped = f"the methodology {called.steps[-1].name} gave the answer"
        return result

    def _vote(self, policy: Policy, made: list[Attempt], problem: str, task: Task) -> Result:
        """The result of a vote that starts with the attempts that were `made`."""
        attempts, meter = self._attempts(policy, made, self.attempts, problem, task), active_meters()[-1]
        result = policy.decide(attempts, task, self.min_confidence)

        standing = policy.standing(result.attempts)
        is_close = len(standing.votes) > 1 and standing.lead < 1 and not standing.proved
        if self.review and is_close and not meter.stopped:
            verdict = self.ways.review(list(standing.votes)[:2], result.attempts, problem, task)
            result = policy.decide([*attempts, verdict], task, self.min_confidence)
            if verdict.answer:
                result.decision = "; ".join(filter(None, ["the reviewer then cast a vote", result.decision]))
        if result.stop_reason is StopReason.FINISHED:
            result.stopped = "no attempt was left"
        return result

    def policy_for(self, task: Task) -> Policy:
        """The policy that it follows on such a task."""
        policy = self._voting_policy(task)
        return policy.model_copy(update={"odds": FUNCTION_ODDS | policy.odds}) if self.functions else policy

    def _voting_policy(self, task: Task) -> Policy:
        policy, ways = self.policy, self.ways.names
        if not ways and (task.tools() or self.ways.given_tools):
            ways = ("loop",)
        if policy is None:
            policy = Policy(first=1) if can_prove(task) else Policy()  # One proved answer is enough.
            return policy.model_copy(update={"order": ways or policy.order})
        within_reach = ways[: self.attempts][: self.budget.calls]
        if ways and not set(within_reach) <= set(policy.order) <= set(ways):
            return policy.model_copy(update={"order": ways, "model": None})
        return policy

    def add_parts_for(self, task: Task) -> None:
        """Build the roles that it calls on such a task, so that optimizers find them and `save` keeps them."""
        for way in (*self.ways.names, *self.policy_for(task).order):
            if way in PART_OF_WAY:
                self.ways.add_part(PART_OF_WAY[way])

    def highest_confidence(self) -> float:
        policy = self.policy_for(MATH)
        has_own_way = not set(policy.order) <= PART_OF_WAY.keys()  # It may call any model, or none.
        votes = self.attempts if has_own_way else self.most_votes(self.attempts, different=len(set(policy.order)))
        return policy.highest_confidence(votes)

    def follow_calibrated(self, policy: Policy) -> None:
        """Follow a policy whose odds were fitted on the model, the sampling and the prompts that it has now."""
        fitted = {"model": self.ways.model_name(policy.order), "fitted_on": self._conditions(policy)}
        self.policy = policy.model_copy(update=fitted)

    def _is_calibrated(self, policy: Policy) -> bool:
        """Whether the policy was fitted on the model that its ways now call, with this sampling and these prompts."""
        if policy.model is None:
            return False
        running = self.ways.model_name(policy.order)
        if running != policy.model:
            _warn_once(f"was fitted on {policy.model}, not {running}")
            return False
        if policy.fitted_on not in (None, self._conditions(policy)):
            _warn_once("was fitted with other sampling or other prompts")
            return False
        return True

    def _conditions(self, policy: Policy) -> str:
        """A hash of all that a calibration depends on, beside the model's name. A seed is none of it."""
        options, adapter = briefing().options, users_adapter()
        called = self.ways.roles_of(policy.order) + (roles(self.functions) if self.functions else [])
        models = [options.get("lm") or role.model for role in called] or [dspy.settings.lm]
        settings = [settings_of(lm) | sampling(options.get("config") or {}) for lm in models if lm]
        unseeded = [{name: each[name] for name in each.keys() - {"seed", "rollout_id"}} for each in settings]
        shaping = [self.settings.get(name) for name in ("signature", "methodologies", "checks")]
        return short_hash(stable_json([unseeded, list(map(prompt_of, called)), shaping, type(adapter).__name__]))


@functools.cache
def _warn_once(difference: str) -> None:
    message = "This program's policy %s, so its confidence is not calibrated. Compile it again."
    logging.getLogger(__name__).warning(message, difference)
