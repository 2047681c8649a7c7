"""Every name of DSPy's that is not public. A new release of DSPy can break this file, and no other."""

import logging
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from threading import Lock
from typing import Any

import dspy
from dspy import lm15
from dspy.adapters.base import Prompt, user_message
from dspy.adapters.decision_state import DecisionState
from dspy.adapters.utils import annotation_allows_none, format_field_value, parse_value, translate_field_type
from dspy.clients.backend_selection import resolve
from dspy.clients.costs import estimate_cost
from dspy.clients.execution import IGNORED_CACHE_KEYS, PreparedCall, prepare
from dspy.clients.lm import _is_openai_reasoning_model as is_openai_reasoning_model
from dspy.clients.lm15_boundary import request_kwargs
from dspy.clients.model_metadata import _snapshot as model_table
from dspy.clients.requests import CLIENT_KEYS, build_request
from dspy.signatures.signature import infer_prefix

__all__ = [
    "CLIENT_KEYS",
    "DecisionState",
    "Prompt",
    "annotation_allows_none",
    "build_request",
    "error_body",
    "estimate_cost",
    "forget_reply",
    "format_field_value",
    "hide_truncation_warning",
    "infer_prefix",
    "input_keys",
    "is_openai_reasoning_model",
    "keep_error_bodies",
    "keep_timeout_out_of_key",
    "mark_uncompiled",
    "model_table",
    "parse_value",
    "request_kwargs",
    "response_to_events",
    "route",
    "share_cache_connections",
    "translate_field_type",
    "user_message",
]

# That package is marked as typed and DSPy is not. With an import statement, mypy would take `dspy` to be empty.
BaseProviderLM = import_module("dspy._vendor.lm15.providers.base").BaseProviderLM
response_to_events = import_module("dspy._vendor.lm15.result").response_to_events


def input_keys(example: dspy.Example) -> frozenset[str]:
    """The fields that `with_inputs` marked, if it was called."""
    return frozenset(example._input_keys or ())


def mark_uncompiled(module: dspy.Module) -> None:
    """Undo an optimizer's mark, or DSPy would pass over the module when it is nested, saved or optimized again."""
    module._compiled = False


def route(lm: dspy.BaseLM) -> tuple[str | None, str]:
    """The provider and its name for the model. There is none for an engine, or for a name that only LiteLLM knows."""
    if isinstance(lm.engine, str):
        with suppress(lm15.LM15Error):
            found = resolve(lm)
            return found.provider, found.model
    return None, lm.model


def forget_reply(lm: dspy.BaseLM, request: lm15.Request, options: Mapping[str, Any]) -> None:
    """Take the reply to `lm(request, **options)` out of the cache."""
    client = dict(options)
    call = prepare(lm, request, client, cache=client.pop("cache", None), rollout_id=client.pop("rollout_id", None))
    if call.cache:
        dspy.cache.put(call.key(lm), {}, IGNORED_CACHE_KEYS)  # The cache cannot delete, but this reads as a miss.


def keep_timeout_out_of_key(lm: dspy.BaseLM) -> None:
    """Cache this model's replies whatever its timeout. Other models keep DSPy's key, which holds it."""
    vars(lm)["cached_without_timeout"] = True
    PreparedCall.key = _key


def _key(self: Any, lm: dspy.BaseLM, key: Callable[..., dict[str, Any]] = PreparedCall.key) -> dict[str, Any]:
    found = key(self, lm)
    if getattr(lm, "cached_without_timeout", False):
        found.pop("timeout", None)
    return found


def hide_truncation_warning(when: Callable[[], bool]) -> None:
    """Silence DSPy's warning of a cut-off reply in the calls for which `when` holds."""
    logging.getLogger("dspy.clients.lm").addFilter(lambda record: not ("truncated" in str(record.msg) and when()))


def keep_error_bodies() -> None:
    """Make DSPy's client keep the body of an HTTP error for `error_body`. It reads only `error.message` from it."""
    BaseProviderLM._http_error = _http_error_with_body


def error_body(error: BaseException) -> str:
    """What the server sent with an error, if that is known."""
    return getattr(error.__cause__, "body", "")


def _http_error_with_body(self: Any, response: Any, read: Callable[..., Any] = BaseProviderLM._http_error) -> Any:
    error = read(self, response)
    error.body = response.text()
    return error


_sharing = Lock()


def share_cache_connections() -> None:
    """Make one thread do the disk cache's work. It opens its 16 SQLite files anew in every thread that uses it."""
    with _sharing:
        if type(getattr(dspy.cache, "disk_cache", None)).__name__ == "FanoutCache":  # A user's own cache may lack it.
            dspy.cache.disk_cache.close()
            dspy.cache.disk_cache = _OnOneThread(dspy.cache.disk_cache)


class _OnOneThread:
    """Runs an object's methods on a thread of its own."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self._start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="metareason-cache")

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_inner"), name)
        if not callable(found):
            return found
        return partial(self._run, found)

    def _run(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            done = self._thread.submit(method, *args, **kwargs)
        except RuntimeError:  # Python is exiting and has ended our thread, but not yet the caller's.
            return method(*args, **kwargs)
        return done.result()

    def __contains__(self, key: str) -> bool:
        return self._run(self._inner.__contains__, key)

    def __len__(self) -> int:
        return self._run(len, self._inner)

    def __iter__(self) -> Any:
        return iter(self._run(list, self._inner))

    def __getitem__(self, key: str) -> Any:
        return self._run(self._inner.__getitem__, key)
