"""For those who call `dspy.GEPA` themselves."""

from collections.abc import Mapping, Sequence
from typing import Any

import dspy


class CalledRoles:
    """A `component_selector` for `dspy.GEPA`: it takes in turn the roles that the round's runs called.

    GEPA's own selector takes every role in turn, and so spends most rounds of `Auto` on roles that never ran.

    Example:
        >>> dspy.GEPA(accuracy, component_selector=CalledRoles(program), ...).compile(program, trainset=examples)
    """

    def __init__(self, program: dspy.Module) -> None:
        self._roles = {name: _identity(role) for name, role in program.named_predictors()}
        self._turns = dict.fromkeys(self._roles, 0)

    def __call__(
        self, state: Any, runs: Sequence[Any], scores: Any, index: int, candidate: Mapping[str, str]
    ) -> list[str]:
        called = {_identity(role) for run in runs for role, _, _ in run["trace"]}
        chosen = min(
            [name for name in candidate if self._roles[name] in called] or candidate, key=self._turns.__getitem__
        )
        self._turns[chosen] += 1
        return [chosen]


def _identity(role: dspy.Predict) -> tuple[str, ...]:
    """What a role shares with GEPA's copies of it, whose instructions differ."""
    return getattr(role, "name", ""), *role.signature.fields
