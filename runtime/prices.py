"""What a reply costs."""

import math

import dspy
from dspy import lm15

from metareason.runtime.dspy_compat import estimate_cost, route
from metareason.runtime.models.profile import declared_profile


def price(lm: dspy.BaseLM, response: lm15.Response) -> float | None:
    """A reply's cost in dollars: as its server reports it, or at the user's price, or at the list price, or None."""
    reported, rates, tokens = _reported_cost(response), declared_profile(lm).price, response.usage
    if rates and not reported:  # A gateway reports 0 for a model whose price it does not know.
        return (rates[0] * (tokens.input_tokens or 0) + rates[1] * (tokens.output_tokens or 0)) / 1e6
    if reported is not None or not isinstance(lm.engine, str):
        return reported
    provider, model = route(lm)
    return estimate_cost(response, provider=provider, requested_model=model)[0]


def _reported_cost(response: lm15.Response) -> float | None:
    try:
        cost = float((response.provider_data or {})["usage"]["cost"])
    except (KeyError, TypeError, ValueError):
        return None
    return cost if 0 <= cost < math.inf else None
