"""The checked options of one optimization."""

from typing import Annotated, Any, Literal

import dspy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metareason.evaluate.grading import Metric, check_metric, grade_by_metric
from metareason.evaluate.records import Outcome
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError

Count = Annotated[int, Field(ge=1, le=100_000)]


class Options(BaseModel):
    """The arguments of `compile`, which documents them."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    optimizer: Literal["bootstrap", "random-search", "mipro", "gepa", "simba", "spending"]
    metric: Metric
    mean_tokens: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None
    roles: list[str] | None
    teacher: dspy.BaseLM | None
    reflection_model: dspy.BaseLM | None
    demos: Annotated[int, Field(ge=0, le=100)]
    max_prompt_chars: Annotated[int, Field(ge=1)]
    trials: Count | None
    held_out: Count | None
    validation: Count | None
    budget: Budget
    concurrency: Count
    seed: Annotated[int, Field(ge=0, lt=2**32)]


def check_options(**given: Any) -> Options:
    """Raises `InputError`, naming the option, if one cannot be used."""
    try:
        options = Options(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        name, why = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "unexpected_keyword_argument":
            why = "a budget has calls, tokens, dollars and seconds"
        raise InputError(f"{name} cannot be {fault['input']!r}: {why}.") from None
    check_metric(options.metric)
    only_demos = options.optimizer in ("bootstrap", "random-search")
    if only_demos and not options.demos:
        raise InputError(f"{options.optimizer} only adds demonstrations, so demos must be at least 1.")
    if only_demos and options.reflection_model:
        raise InputError(f"{options.optimizer} writes no instructions. Give it a teacher, not a reflection model.")
    if options.optimizer == "gepa" and options.teacher:
        raise InputError("gepa adds no demonstrations. Give it a reflection model, not a teacher.")
    if options.optimizer == "spending" and (options.roles or options.teacher or options.reflection_model):
        raise InputError("spending changes no prompt, so it takes no roles, teacher or reflection model.")
    if options.optimizer != "spending" and options.mean_tokens:
        raise InputError(f"mean_tokens is an aim for spending, not for {options.optimizer}.")
    return options


def is_right(metric: Metric, example: dspy.Example, result: dspy.Prediction) -> bool:
    """Whether a DSPy metric gives full marks. Raises `InputError` if it fails, or returns no score."""
    try:
        return grade_by_metric(metric, example, result)["outcome"] is Outcome.RIGHT
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001  A user's metric may raise anything.
        raise InputError(f"The metric failed: {type(error).__name__}: {error}") from None
