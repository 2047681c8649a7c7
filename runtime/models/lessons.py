"""What a model's server and replies have taught us.

Lessons are kept beside the model's settings and never in them, so a run's identity does not change. They are also
kept in the reply cache, so that a rerun asks from its first request as the earlier run came to ask.
"""

import logging
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import dspy

from metareason.runtime.dspy_compat import share_cache_connections
from metareason.runtime.models.server import remote_of

logger = logging.getLogger(__name__)
_lock = threading.RLock()


@dataclass(frozen=True)
class Lessons:
    """What is known so far.

    Attributes:
        server: The server's own entry for the model. None unless it is the user's own server.
        thinks: Whether any reply held thinking. None before the first whole reply.
        refused: The settings that it does not take, and `long prompts` if it has cut one short.
        too_long: The least limit on a reply that it refuses for any prompt.
    """

    server: Mapping[str, Any] | None = None
    thinks: bool | None = None
    refused: tuple[str, ...] = ()
    too_long: int | None = None


def server_of(lm: dspy.BaseLM) -> str:
    """What tells a model from others of its name."""
    if remote := remote_of(lm):
        return remote.identity
    return lm.kwargs.get("api_base") or getattr(lm.engine, "identity", "")


def lessons_of(lm: dspy.BaseLM) -> Lessons:
    """The lessons of a model, which its copies share. The first call asks the server for its entry."""
    known, key = lm.__dict__.setdefault("lessons", {}), _key(lm)
    if key not in known:
        with _lock:
            if key not in known:
                known[key] = _recalled(lm)
    return known[key]


def learn(lm: dspy.BaseLM, mention: str = "", *, refused: str | None = None, **facts: Any) -> None:
    """Remember something, and mention it if it is new."""
    with _lock:
        old = lessons_of(lm)
        new = replace(old, **facts)
        if refused and refused not in old.refused:
            new = replace(new, refused=(*old.refused, refused))
        if old.thinks:  # One reply without thinking proves nothing.
            new = replace(new, thinks=True)
        if new != old:
            vars(lm)["lessons"][_key(lm)] = new
            _store(lm, new)
            if mention:
                logger.warning("%s %s", lm.model, mention)


def _key(lm: dspy.BaseLM) -> str:
    return f"{lm.model} {server_of(lm)} {lm.kwargs.get('reasoning_effort')}"


def _recalled(lm: dspy.BaseLM) -> Lessons:
    stored = None
    if lm.cache:
        share_cache_connections()
        stored = dspy.cache.get({"metareason_lessons_1": _key(lm)})
    lessons = Lessons(**stored) if stored else Lessons()
    if remote := remote_of(lm):
        listed = remote.describe_model()
        if (listed or not lessons.server) and listed != lessons.server:
            lessons = Lessons(server=listed)  # The server has changed, so what it refused may have too.
            _store(lm, lessons)
    return lessons


def _store(lm: dspy.BaseLM, lessons: Lessons) -> None:
    if lm.cache:
        dspy.cache.put({"metareason_lessons_1": _key(lm)}, asdict(lessons))
