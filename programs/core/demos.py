"""Turning labelled examples into the demonstrations that a role can show."""

from collections.abc import Iterable, Mapping
from typing import Any

from metareason.metrics import Task
from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.typed import TypedTask
from metareason.programs.adapter.prompts import Signature, marked
from metareason.programs.core.briefing import Briefing, gives_answer
from metareason.programs.core.interface import Interface
from metareason.runtime.errors import InputError
from metareason.signatures.frame import Aside, Context, Repeated, Stated, mark

Demo = dict[str, Any]


def demos_for(signature: Signature, demos: Iterable[Mapping[str, Any]], briefing: Briefing) -> list[Demo]:
    """The demonstrations in the role's own fields.

    A role that solves a whole problem shows an example that has only a problem and its answer. No other role does.
    """
    given = [dict(demo) for demo in demos]
    if not gives_answer(signature):
        return [demo for demo in given if not _has_users_outputs(demo, briefing)]
    fitted = [_typed(demo, briefing.task, briefing.interface) if briefing.task else _untyped(demo) for demo in given]
    needed = [
        name
        for name, field in signature.input_fields.items()
        if field.is_required() and not (mark(field, Aside) or mark(field, Context))
    ]
    shown = [demo for demo in fitted if demo and all(name in demo for name in needed)]
    if briefing.task:
        return [demo | {marked(signature.input_fields, Repeated) or "": ""} for demo in shown]
    return shown if marked(signature.output_fields, Stated) else list(map(_with_answer_stated, shown))


def _has_users_outputs(demo: Demo, briefing: Briefing) -> bool:
    """Whether it is a labelled example, whose outputs may chance to have the names of a role's."""
    interface = briefing.task and briefing.interface
    return bool(interface and demo.keys() >= interface.signature.fields.keys() and not demo.get("augmented"))


def _untyped(demo: Demo) -> Demo | None:
    if "working" in demo and "problem" in demo:
        return demo
    problem, answer, task = demo.get("problem") or demo.get("question"), demo.get("answer"), demo.get("task")
    if not problem or answer is None:
        return None
    if isinstance(task, Task):
        if task.violation(str(answer)):  # A Game of 24 is labelled only `24`.
            return None
        problem = task.pose(problem)
    return {"problem": problem, "working": demo.get("working") or demo.get("reasoning") or "", "answer": answer}


def _typed(demo: Demo, task: TypedTask, interface: Interface | None) -> Demo | None:
    """The demonstration with its reply in the form that is asked for. None if it has no problem or no answer."""
    if interface and not (demo.get("augmented") or isinstance(demo.get("task"), TypedTask)):
        demo = _from_users_fields(demo, interface)
    working, answer = demo.get("working") or "", demo.get("answer")
    answer = task.extract(working) if answer in (None, "") else task.spell(answer)
    outputs = answer and task.write_answer(answer)
    if not outputs or not demo.get("problem"):
        return None
    reasoning = task.working_in(working) if working else demo.get("reasoning") or ""
    return demo | {"working": f"{reasoning}\n{outputs}".strip(), "answer": answer}


def _from_users_fields(demo: Demo, interface: Interface) -> Demo:
    """A labelled example as a problem and an answer. One that is in a role's fields already is returned as it is."""
    inputs = {name: demo[name] for name in interface.signature.input_fields if name in demo}
    outputs = demo.keys() & set(interface.task.outputs)
    if "problem" in demo and ("working" in demo or (inputs.keys() <= {"problem"} and outputs <= {"answer"})):
        return demo
    try:
        problem, attached = interface.pose(inputs or {"problem": demo.get("problem") or demo.get("question")})
    except InputError as error:
        raise InputError(f"A demonstration does not fit. {error}") from None
    if attached:  # Its answer would make no sense without its images or files.
        return {}
    reasoning = "" if "reasoning" in interface.signature.fields else demo.get("reasoning")
    return {"problem": problem, "reasoning": reasoning, "answer": interface.gold(demo)}


def _with_answer_stated(demo: Demo) -> Demo:
    """For a role whose only output is its working."""
    working = demo["working"]
    if demo.get("answer") in (None, "") or stated_answer(working):
        return demo
    return demo | {"working": f"{working}\nThe answer is \\boxed{{{demo['answer']}}}.".strip()}
