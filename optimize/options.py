"""The checked options of one optimization."""

from typing import Annotated, Any, Literal

import dspy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metareason.evaluate.grading import Metric, check_metric
from metareason.programs.core.nearest import Embedder
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError

Count = Annotated[int, Field(ge=1, le=100_000)]
# The limit on calls holds where a model reports no tokens.
DEFAULT_BUDGET = Budget(calls=20_000, tokens=5_000_000)
_ONLY_DEMOS = ("examples", "bootstrap", "random-search")


class Options(BaseModel):
    """The arguments of `compile`, which documents them."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    optimizer: Literal[
        "auto", "examples", "methodologies", "bootstrap", "random-search", "mipro", "gepa", "simba", "spending"
    ] = "auto"
    metric: Metric | None = None
    mean_tokens: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    roles: list[str] | None = None
    teacher: dspy.BaseLM | None = None
    reflection_model: dspy.BaseLM | None = None
    embedder: Embedder | None = None
    demos: Annotated[int, Field(ge=0, le=100)] | None = None
    max_prompt_chars: Annotated[int, Field(ge=1)] = 4000
    trials: Count | None = None
    held_out: Count | list[Any] | None = None
    validation: Count | list[Any] | None = None
    budget: Budget = DEFAULT_BUDGET
    concurrency: Count = 8
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


def check_options(**given: Any) -> Options:
    """Raises `InputError`, naming the option, if one cannot be used."""
    try:
        options = Options(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        name, why = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "unexpected_keyword_argument":
            why = "a budget has calls, tokens, dollars and seconds"
        raise InputError(f"{name} cannot be {given[name]!r:.80}: {why}.") from None
    if options.metric:
        check_metric(options.metric)
    optimizer = options.optimizer
    if optimizer in _ONLY_DEMOS and options.demos == 0:
        raise InputError(f"{optimizer} only adds demonstrations, so demos must be at least 1.")
    if optimizer in (*_ONLY_DEMOS, "methodologies") and options.reflection_model:
        raise InputError(f"{optimizer} writes no instructions. Give it a teacher, not a reflection model.")
    if optimizer == "spending" and (options.roles or options.teacher or options.reflection_model):
        raise InputError("spending changes no prompt, so it takes no roles, teacher or reflection model.")
    if optimizer != "spending" and options.mean_tokens:
        raise InputError(f"mean_tokens is an aim for spending, not for {optimizer}.")
    if optimizer not in ("auto", "examples") and options.embedder:
        raise InputError(f"An embedder finds the nearest examples, which {optimizer} does not add.")
    return options
