"""Every name of DSPy's that is not public. A new release of DSPy can break this file, and no other."""

import dspy
from dspy.adapters.base import Prompt, user_message
from dspy.adapters.decision_state import DecisionState
from dspy.adapters.utils import annotation_allows_none, format_field_value, parse_value, translate_field_type
from dspy.clients.backend_selection import resolve
from dspy.clients.costs import estimate_cost
from dspy.clients.lm15_boundary import request_kwargs
from dspy.clients.requests import CLIENT_KEYS, build_request
from dspy.signatures.signature import infer_prefix

__all__ = [
    "CLIENT_KEYS",
    "DecisionState",
    "Prompt",
    "annotation_allows_none",
    "build_request",
    "estimate_cost",
    "format_field_value",
    "infer_prefix",
    "input_keys",
    "mark_uncompiled",
    "parse_value",
    "request_kwargs",
    "resolve",
    "translate_field_type",
    "user_message",
]


def input_keys(example: dspy.Example) -> frozenset[str]:
    """The fields that `with_inputs` marked, if it was called."""
    return frozenset(example._input_keys or ())


def mark_uncompiled(module: dspy.Module) -> None:
    """Undo an optimizer's mark, or DSPy would pass over the module when it is nested, saved or optimized again."""
    module._compiled = False
