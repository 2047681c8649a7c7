"""What a program shows the model, as far as that is known before any problem is solved."""

from collections.abc import Iterable
from typing import Any, get_origin

import dspy

from metareason.metrics import MathTask, Task
from metareason.metrics.stored_tasks import task_to_dict
from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.baselines import FewShot
from metareason.programs.baselines.worked_examples import WORKED_EXAMPLES
from metareason.programs.core.interpreter import describe_tools
from metareason.programs.core.role import Role
from metareason.programs.storage.learned import modules_of, predictors_of
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.models.profile import declared_profile

OPENINGS, TASKS = "the openings of replies", "the tasks"


def prompt_parts(program: dspy.Module, examples: Iterable[dspy.Example]) -> dict[str, Any]:
    """Each part, under the name that a message gives it."""
    parts = {name: _rendered(predictor) for name, predictor in predictors_of(program).items()}
    if ours := [role for role in predictors_of(program).values() if isinstance(role, Role)]:
        parts[OPENINGS] = sorted({str(dict(declared_profile(role.model).openings)) for role in ours if role.model})
    modules = [module for _, module in modules_of(program)]
    if any(isinstance(module, FewShot) and not module.examples for module in modules):
        parts["few-shot's built-in examples"] = WORKED_EXAMPLES
    if tools := [each.tools for each in modules if isinstance(getattr(each, "tools", None), dict) and each.tools]:
        parts["the tools"] = [describe_tools(each) for each in tools if all(map(callable, each.values()))]
    return parts | {TASKS: task_prompts(examples)}


def task_prompts(examples: Iterable[dspy.Example]) -> list[tuple[str, ...]]:
    """What the examples' tasks add to prompts, with the class of each that is a user's own."""
    tasks: Iterable[Task] = (example.get("task") or MathTask() for example in examples)
    hints = {(_own_class(t), t.answer_hint, t.step_hint + t.listing_hint(""), describe_tools(t.tools())) for t in tasks}
    return sorted(hints)


def _own_class(task: Task) -> str:
    return task_to_dict(task).get("class", "").rpartition(".")[2]


def _rendered(predictor: dspy.Predict) -> Any:
    """The messages that the adapter writes for a predictor, with a stand-in for each input."""
    adapter: Any = MeteredAdapter(dspy.settings.adapter)
    if isinstance(predictor, Role) and adapter.chosen is None:
        adapter = PlainAdapter()
    stand_ins = {name: _stand_in(name, field.annotation) for name, field in predictor.signature.input_fields.items()}
    inputs = {name: value for name, value in stand_ins.items() if value is not None}
    try:
        return adapter.format(predictor.signature, predictor.demos, inputs)
    except Exception:  # noqa: BLE001  A user's adapter or type may need real inputs. The header's `state` still holds.
        return None


def _stand_in(name: str, annotation: Any) -> Any:
    kind = get_origin(annotation) or annotation
    return [name] if kind is list else {str: name, int: 1, float: 1.0, bool: True}.get(kind)
