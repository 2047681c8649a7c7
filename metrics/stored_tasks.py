"""Tasks as JSON values, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from metareason.metrics.game24_task import Game24Task
from metareason.metrics.tasks import ChoiceTask, MathTask, Task, TextTask
from metareason.metrics.typed import TypedTask
from metareason.runtime.errors import InputError

_BUILT_IN: dict[str, type[Task]] = {
    each.model_fields["kind"].default: each for each in (MathTask, ChoiceTask, TextTask, Game24Task, TypedTask)
}


def task_to_dict(task: Task) -> dict[str, Any]:
    """The task's kind, the fields that differ from their defaults, and its `class` if that is a user's own."""
    own = {} if type(task) in _BUILT_IN.values() else {"class": f"{type(task).__module__}.{type(task).__name__}"}
    return {"kind": task.kind, **own, **task.model_dump(mode="json", exclude_defaults=True)}


def task_from_dict(data: Mapping[str, Any]) -> Task:
    """The task that a record or `task.model_dump()` described. Raises `InputError` if there is none such.

    A user's subclass is looked for among those already defined, by its `class` or else by a `kind` of its own. Nothing
    is imported, since the name may come from anyone's file.
    """
    fields = dict(data)
    name, kind = fields.pop("class", None), fields.get("kind")
    try:
        return (_class_of_kind(kind) if name is None else _class_named(str(name))).model_validate(fields)
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"][:1]), fault["msg"]]) for fault in error.errors())
        raise InputError(f"A {kind} task cannot be read. {'; '.join(faults)}.") from error


def _class_of_kind(kind: Any) -> type[Task]:
    if isinstance(kind, str) and kind in _BUILT_IN:
        return _BUILT_IN[kind]
    found = [each for each in _family(Task) if each.model_fields["kind"].default == kind]
    if not found:
        raise InputError(
            f"A task's kind must be one of {', '.join(_BUILT_IN)}, not {kind!r}. "
            "If it is a class of your own, define or import that first."
        )
    return _only([each for each in found if each.__base__ not in found], f"the kind {kind!r}")


def _class_named(name: str) -> type[Task]:
    module, _, short = name.rpartition(".")
    found = [each for each in _family(Task) if each.__name__ == short]
    if not found:
        raise InputError(
            f"The task's class, {name}, is not defined here, and code is never loaded because a file names it. "
            "Define or import it first."
        )
    # A script's classes change their module when it is imported.
    return _only([each for each in found if each.__module__ == module] or found, f"the name {short}")


def _only(classes: list[type[Task]], shared: str) -> type[Task]:
    """The one class. Of a class that was defined again, as in a notebook, the latest."""
    latest = {f"{each.__module__}.{each.__name__}": each for each in classes}
    if len(latest) > 1:
        raise InputError(f"Several tasks have {shared}: {', '.join(latest)}.")
    return classes[-1]


def _family(parent: type[Task]) -> Iterator[type[Task]]:
    yield parent
    for child in parent.__subclasses__():
        yield from _family(child)
