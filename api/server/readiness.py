"""Whether the models behind the programs answer."""

import asyncio
import contextvars
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import dspy

from metareason.programs.core.role import Role
from metareason.runtime.errors import BranchError
from metareason.runtime.models.profile import declared_profile
from metareason.server.log import logger

SECONDS_TO_ANSWER = 10.0
SECONDS_KEPT = {True: 60.0, False: 5.0}


class _Greet(dspy.Signature):
    """Reply with one word."""

    greeting: str = dspy.InputField()
    reply: str = dspy.OutputField()


def _settings(model: dspy.BaseLM | None) -> dict[str, Any]:
    """A limit that holds even for a model that thinks. An effort is left out, since providers add room for it."""
    thinks = model is not None and declared_profile(model).thinks
    return {"cache": False, "max_tokens": 16, **({"reasoning_effort": None, "thinking": None} if thinks else {})}


class Readiness:
    """Asks each model for a word. One check runs at a time and its verdict is kept, so that polling costs little."""

    def __init__(self, programs: Iterable[dspy.Module]) -> None:
        predictors = [predictor for program in programs for predictor in program.predictors()]
        models = [each.model if isinstance(each, Role) else each.lm or dspy.settings.lm for each in predictors]
        self._models = list({id(model): model for model in models or [dspy.settings.lm]}.values())
        self._probe = Role("probe", _Greet, tries=1, retry_cut_off=False)
        self._pool = ThreadPoolExecutor(1, "metareason-ready")
        self._check: Future[bool] | None = None
        self._stale_at = 0.0
        with dspy.context(disable_history=True, trace=None):
            self._context = contextvars.copy_context()

    async def is_ready(self) -> bool:
        if not self._check or (self._check.done() and time.monotonic() >= self._stale_at):
            self._check = self._pool.submit(self._context.copy().run, self._ask_all)
        try:
            return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._check)), SECONDS_TO_ANSWER)
        except TimeoutError:
            logger.error("Not ready: a model has not answered within %g seconds.", SECONDS_TO_ANSWER)
            return False

    def _ask_all(self) -> bool:
        ready = True
        try:
            for model in self._models:
                with suppress(BranchError):  # A reply that is cut off or unusable is a reply.
                    self._probe(greeting="Hello.", lm=model, config=_settings(model))
        except Exception as error:  # noqa: BLE001  A user's own engine may raise anything.
            logger.error("Not ready: %s", error)
            ready = False
        self._stale_at = time.monotonic() + SECONDS_KEPT[ready]
        return ready
