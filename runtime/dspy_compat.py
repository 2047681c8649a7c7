"""Every name of DSPy's that is not public. A new release of DSPy can break this file, and no other."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import dspy
from dspy import lm15
from dspy.adapters.base import Prompt, user_message
from dspy.adapters.base import _candidate_calls as candidate_calls
from dspy.adapters.decision_state import DecisionState
from dspy.adapters.utils import annotation_allows_none, format_field_value, parse_value, translate_field_type
from dspy.clients import DISK_CACHE_LIMIT
from dspy.clients._http import retry_after_seconds
from dspy.clients.backend_selection import resolve, select_backend
from dspy.clients.base_lm import _BUILTIN_LM_CLASS_PATH, LM_CLASS_STATE_KEY
from dspy.clients.cache import Cache
from dspy.clients.call_result import CallResult
from dspy.clients.costs import estimate_cost
from dspy.clients.lm import _is_openai_reasoning_model as is_openai_reasoning_model
from dspy.clients.lm15_boundary import request_kwargs, snapshot_request
from dspy.clients.model_metadata import _snapshot as model_table
from dspy.clients.requests import CLIENT_KEYS, build_request
from dspy.signatures.signature import infer_prefix
from dspy.utils.caching import default_cache_dir
from dspy.utils.parallelizer import ParallelExecutor

__all__ = [
    "CLIENT_KEYS",
    "DISK_CACHE_LIMIT",
    "DecisionState",
    "Prompt",
    "annotation_allows_none",
    "build_request",
    "candidate_calls",
    "estimate_cost",
    "format_field_value",
    "infer_prefix",
    "is_openai_reasoning_model",
    "model_table",
    "parse_value",
    "request_kwargs",
    "retry_after_seconds",
    "snapshot_request",
    "translate_field_type",
    "user_message",
]

# That package is marked as typed and DSPy is not. With an import statement, mypy would take `dspy` to be empty.
_anthropic, _base, _result, _serde, _sse = (
    import_module(f"dspy._vendor.lm15.{name}")
    for name in ("providers.anthropic", "providers.base", "result", "serde", "sse")
)
request_to_dict = _serde.request_to_dict
response_to_dict = _serde.response_to_dict
response_from_dict = _serde.response_from_dict
response_to_events = _result.response_to_events

SAVED_AS_PLAIN_LM = {LM_CLASS_STATE_KEY: _BUILTIN_LM_CLASS_PATH}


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


def is_cacheable(lm: dspy.BaseLM) -> bool:
    """Whether DSPy would ever cache this model's replies. It never caches those of `DummyLM`."""
    return getattr(lm, "_cache_responses", True)


def disk_cache_folder() -> str | None:
    """Where DSPy caches on disk. None if the host has turned that off, or has set a cache of its own class."""
    if "cache" not in vars(dspy):  # Reading `dspy.cache` would build it, and open 16 databases.
        return default_cache_dir()
    return dspy.cache.disk_cache_dir if type(dspy.cache) is Cache and dspy.cache.enable_disk_cache else None


def outputs_of(lm: dspy.BaseLM, request: lm15.Request, response: lm15.Response) -> list[Any]:
    """A response as `lm("...")` returns it."""
    return CallResult.native(response, model_type=lm.model_type, logprobs=request.config.logprobs is not None).outputs


def thinking_added_to_limit(lm: dspy.BaseLM, request: lm15.Request) -> int | None:
    """The thinking budget that DSPy's client adds to `max_tokens`, as it does for Claude 4.5 and earlier."""
    is_claude = (route(lm)[0] or "").endswith("anthropic") and "claude" in lm.model
    if not is_claude or _anthropic.anthropic_adaptive_class(lm.model) or not select_backend(lm, None, request).native:
        return None
    return _anthropic._reasoning_thinking_budget(request)


def chat_events(request: lm15.Request, lines: Iterator[bytes]) -> Iterator[Any]:
    """The lines of a streamed chat completion, as the events that an engine yields."""
    dialect = lm15.OpenAIChatLM(api_key="unused")
    events = (event for sent in _sse.parse_sse(lines) for event in dialect.parse_stream_events(request, sent))
    return _result.coalesce_stream(filter(None, events), model=request.model)


def cancel_enclosing_batches() -> None:
    """Make each `dspy.Evaluate` or `dspy.Parallel` that called this thread start nothing more, and raise at its end."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == ParallelExecutor.__module__:
            executor = frame.f_locals.get("self")
            if isinstance(executor, ParallelExecutor):
                executor.cancel_jobs.set()


def before_listeners_are_matched(hook: Callable[[dspy.Module, list[Any]], None]) -> None:
    """Have `dspy.streamify` call a hook with the program and its listeners, before it finds each one's predictor."""
    module: Any = import_module("dspy.streaming.streamify")
    find_predictors = module.find_predictor_for_stream_listeners

    def find(program: dspy.Module, listeners: list[Any]) -> Any:
        hook(program, listeners)
        return find_predictors(program, listeners)

    module.find_predictor_for_stream_listeners = find


def error_body(error: BaseException) -> str:
    """The body of the HTTP error that DSPy's client met. It keeps only `error.message`, so the frames are searched."""
    for frame, _ in traceback.walk_tb(error.__cause__.__traceback__ if error.__cause__ else None):
        for value in frame.f_locals.values():
            if isinstance(value, _base.HttpResponse):
                return value.text()
    return ""
