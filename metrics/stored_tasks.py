"""Tasks as JSON values, and back."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from metareason.metrics.tasks import ChoiceTask, Game24Task, MathTask, Task, TextTask
from metareason.runtime.errors import InputError


def task_from_dict(data: Mapping[str, Any]) -> Task:
    """The task that `task.model_dump()` described. Raises `InputError` if there is none such."""
    kinds: dict[str, type[Task]] = {"math": MathTask, "choice": ChoiceTask, "text": TextTask, "game24": Game24Task}
    kind = data.get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        raise InputError(f"A task's kind must be one of {', '.join(kinds)}, not {kind!r}.")
    try:
        return kinds[kind].model_validate(data)
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"][:1]), fault["msg"]]) for fault in error.errors())
        raise InputError(f"A {kind} task cannot be read. {'; '.join(faults)}.") from error
