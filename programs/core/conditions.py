"""What a predictor's replies depend on: its model's sampling, and its prompt. Runs and calibrations belong to these."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import dspy
from pydantic_core import to_jsonable_python

from metareason.programs.core.examples import examples_of
from metareason.runtime.models.building import temperature_is_ours
from metareason.runtime.models.profile import declared_profile

# Any other text among a model's settings may be private, so only its hash is kept.
_WORDED_SETTINGS = {"reasoning_effort", "effort", "verbosity", "stop", "rollout_id", "thinking"}
# Keys and addresses may change during a run.
ACCESS = re.compile(r"(?i)key|token|secret|password|auth|credential|session|base|url|host|endpoint|proxy")
_TRANSPORT_SETTINGS = {"timeout", "num_retries", "cache", "headers", "extra_headers"}


def settings_of(lm: dspy.BaseLM) -> dict[str, Any]:
    """A model's settings that bear on its replies, as JSON values, and without its key or address."""
    left_to_us = {"temperature_is_default": True} if temperature_is_ours(lm) else {}
    switches = {name: value for name, value in declared_profile(lm).chosen.items() if isinstance(value, bool)}
    return json.loads(stable_json(sampling(lm.kwargs))) | switches | left_to_us


def sampling(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same of a call's `config`, or of any other settings."""
    kept: dict[str, Any] = {}
    for name, value in settings.items():
        if value is None or name in _TRANSPORT_SETTINGS:
            continue
        if isinstance(value, int | float) or name in _WORDED_SETTINGS:
            kept[name] = value
        elif isinstance(value, Mapping) and (inner := sampling(value)):
            kept[name] = inner
        elif isinstance(value, str | list | tuple) and not ACCESS.search(str(name)):
            kept[name] = f"#{short_hash(stable_json(value))}"
    return kept


def prompt_of(predictor: dspy.Predict) -> list[Any]:
    """All that an optimizer can change in a predictor."""
    fields, examples = predictor.signature.fields, examples_of(predictor)
    return [
        predictor.signature.instructions,
        [[name, field.json_schema_extra.get("desc")] for name, field in fields.items()],
        # A labelled example may have only the fields of the user's signature.
        [{name: demo[name] for name in fields if name in demo} or dict(demo) for demo in predictor.demos],
        sampling(predictor.config),
        *([examples.digest] if examples else []),
    ]


def stable_json(value: Any) -> str:
    """JSON that is the same in every process. An object's own text often holds its address in memory."""
    return json.dumps(value, sort_keys=True, default=lambda item: to_jsonable_python(item, fallback=_type_name))


def _type_name(value: Any) -> str:
    return type(value).__name__


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
