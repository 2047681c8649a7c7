"""What holds for one problem across its branches. No other file knows one of our keys of `dspy.context`."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import dspy

_KEY = "metareason_scope"
# Users set these through `dspy.context`, so each is kept under a key of its own.
_DOCUMENTED = ("role_lms", "watch", "preferred_temperature")


@dataclass(frozen=True)
class Scope:
    """The circumstances of a call.

    Attributes:
        meters: The `Meter`s that it counts towards, outermost first: a run, a problem, a module.
        branch: Its index in each enclosing `fan_out`.
        asked: How often each branch of the problem has made each request. None outside a problem.
        shared: The outcome of each piece of work that the problem does only once. None outside a problem.
        in_order: Whether branches run one after another.
        seed: Each seed has samples of its own, and the same seed repeats them. None is a seed like any other.
        cache: Whether the reply cache may be read and written.
        pickle_keys: Whether a pickled model keeps its key and headers, as it must on its way to a worker.
        gate: Caps the requests in flight.
        attached: The images and files of the problem, which every prompt ends with.
        role_lms: A model for some roles, by the role's name or group.
        watch: Is called with each step and its branch, from that branch's thread.
        preferred_temperature: What a method would sample at, where the user and the model's profile leave it free.
        preferred_thinking: The same for the effort of a model that thinks: `low`, `medium` or `high`.
    """

    meters: tuple[Any, ...] = ()
    branch: tuple[int, ...] = ()
    asked: Counter[Hashable] | None = None
    shared: dict[Hashable, Future[Any]] | None = None
    in_order: bool = False
    seed: int | None = None
    cache: bool = True
    pickle_keys: bool = False
    gate: threading.Semaphore | None = None
    attached: tuple[Any, ...] = ()
    role_lms: Mapping[str, dspy.BaseLM] = field(default_factory=dict)
    watch: Callable[[tuple[int, ...], Any], None] | None = None
    preferred_temperature: float | None = None
    preferred_thinking: str | None = None


def scope() -> Scope:
    """The scope of the calling thread or task."""
    ours = dspy.settings.get(_KEY) or Scope()
    documented = {name: value for name in _DOCUMENTED if (value := dspy.settings.get(name)) is not None}
    return replace(ours, **documented) if documented else ours


def within(**changes: Any) -> AbstractContextManager[None]:
    """Run a block with some of the scope's fields changed."""
    documented = {name: changes.pop(name) for name in _DOCUMENTED if name in changes}
    return dspy.context(**{_KEY: replace(dspy.settings.get(_KEY) or Scope(), **changes)}, **documented)
