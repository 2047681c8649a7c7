"""What makes two runs the same run."""

import inspect
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import dspy

from metareason.data import fingerprint
from metareason.evaluate.grading import BUILT_IN, Metric, grader_name
from metareason.evaluate.problems import as_given, as_one_problem, problem_budget
from metareason.evaluate.prompts import OPENINGS, TASKS, prompt_parts, task_prompts
from metareason.evaluate.records import Header, Model
from metareason.evaluate.source import sources_of
from metareason.programs.adapter.prompts import inputs_text
from metareason.programs.core.conditions import ACCESS, prompt_of, settings_of, short_hash, stable_json
from metareason.programs.core.nearest import plain_words
from metareason.programs.core.program import Program
from metareason.programs.core.role import Role
from metareason.programs.storage.catalog import PROGRAMS
from metareason.programs.storage.learned import modules_of, parts_of, predictors_of, trained_on

OWN_CODE = "your own code"
_ONCE_OUR_DEFAULTS = ("temperature", "max_tokens", "max_completion_tokens")


def problem_key(example: dspy.Example) -> str:
    """A short hash of a problem's text, whatever its case, spacing and punctuation.

    A compiled program lists these in `trained_on`.
    """
    return short_hash(plain_words(example["problem"]))


def compiled_on(program: dspy.Module, examples: Sequence[dspy.Example]) -> list[bool]:
    """Whether the program was compiled on each of these prepared examples."""
    seen = set(trained_on(program))
    if not seen:
        return [False] * len(examples)
    interface = program.interface if isinstance(program, Program) else None

    def keys(example: dspy.Example) -> list[str]:
        # Earlier releases hashed one of these texts, with only its spacing evened out.
        given = as_given(example)
        texts = [as_one_problem(given).problem]
        if interface:
            inputs = inputs_text(interface.signature, given) or texts[0]
            texts = [inputs, f"{interface.signature.instructions} {inputs}"]
        return [problem_key(example), *(short_hash(" ".join(str(text).split())) for text in texts)]

    return [not seen.isdisjoint(keys(example)) for example in examples]


def describe_run(
    program: dspy.Module,
    examples: Sequence[dspy.Example],
    judge: dspy.BaseLM | None,
    data: str,
    *,
    metric: Metric | None = None,
    epochs: int = 1,
    seed: int | None = None,
) -> Header:
    """The header of a run under DSPy's current model and adapter."""
    predictors = predictors_of(program)
    models = {name: _model_of(predictor) for name, predictor in predictors.items()}
    parts = prompt_parts(program, examples) | _worded_arguments(program) | {OWN_CODE: _own_code(program, examples)}
    return Header(
        release=version("metareason"),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        program=next((name for name, kind in PROGRAMS.items() if kind is type(program)), type(program).__name__),
        settings=json.loads(stable_json(_settings(program))),
        state={name: short_hash(stable_json(prompt_of(predictor))) for name, predictor in predictors.items()},
        prompts={name: short_hash(stable_json(part)) for name, part in parts.items()},
        adapter=type(dspy.settings.adapter).__name__ if dspy.settings.adapter else None,
        model=_describe_model(dspy.settings.lm) if dspy.settings.lm else None,
        role_models={name: _describe_model(lm) for name, lm in models.items() if lm and lm is not dspy.settings.lm},
        judge=_describe_model(judge) if judge else None,
        data=data,
        n=len(examples),
        epochs=epochs,
        seed=seed,
        grader=grader_name(metric),
        fingerprint=fingerprint(examples),
        trained_on=sum(compiled_on(program, examples)),
    )


def differences(old: Header, new: Header, examples: Sequence[dspy.Example], finished: bool = False) -> list[str]:
    """Why the new run cannot continue the old one. It may add epochs, and problems after those of the old one.

    A run that is `finished` gets no new record, so what an upgrade changed cannot be mixed into it.
    """
    examples = _as_recorded(old, examples[: old.n])
    if old.program != new.program:
        found = [f"the program was {old.program}, and is now {new.program}"]
    else:
        found = list(_changes("the setting ", old.settings, new.settings))
        upgraded = old.release != new.release or not old.prompts
        if not found and not (finished and upgraded):
            found += _prompt_changes(old, new, examples)
    by_task = new.grader.startswith(BUILT_IN)
    role_models = {name: model for name, model in old.role_models.items() if name in new.state}
    old_models = _models(old.model_copy(update={"role_models": role_models}), by_task)
    new_models = _models(new, by_task)
    is_of_0_3 = OWN_CODE not in old.prompts
    if is_of_0_3:  # That release set a remote model's sampling where the user did not.
        dropped = {name for name in old_models.keys() - new_models.keys() if name.startswith(_ONCE_OUR_DEFAULTS)}
        old_models = {name: value for name, value in old_models.items() if name not in dropped}
    found += _changes("the ", old_models, new_models)
    was_by_task = not old.grader or old.grader.startswith(BUILT_IN)
    # When only our own grader has changed, `run` scores the old answers again before it adds any.
    if old.grader != new.grader and not (by_task and was_by_task):
        was = old.grader or BUILT_IN
        found.append(f"its grader was {was}, and is now {new.grader} (`metareason regrade` scores it again)")
    if not is_of_0_3:  # That release recorded no seed.
        found += _changes("the ", {"seed": old.seed}, {"seed": new.seed})
    if new.epochs < old.epochs:
        found.append(f"it has {old.epochs:,} epochs, and only {new.epochs:,} are asked for")
    if new.n < old.n:
        found.append(f"it has {old.n:,} problems, and only {new.n:,} are asked for")
    elif old.fingerprint != fingerprint(examples):
        found.append("its problems, their answers or their order were different")
    return found


def _as_recorded(old: Header, examples: Sequence[dspy.Example]) -> Sequence[dspy.Example]:
    """The examples in the form that the old run hashed. Earlier releases read only a problem and an `answer`."""
    if old.fingerprint == fingerprint(examples):
        return examples
    earlier = [as_one_problem(as_given(example)) for example in examples]
    is_text = all(isinstance(example.problem, str) for example in earlier)
    return earlier if is_text and old.fingerprint == fingerprint(earlier) else examples


def _prompt_changes(old: Header, new: Header, examples: Sequence[dspy.Example]) -> list[str]:
    # Roles that are gone do not count: `Auto` once had the roles of every way, used or not.
    if roles := _differing(old.state, new.state, new.state):
        return [f"the instructions or demonstrations of {roles} have changed"]
    if not old.prompts:
        # Format 1 kept no prompts, and ours have changed since. Those of a user's own predictors are DSPy's.
        return ["it was begun with the prompts of an earlier release"] if OPENINGS in new.prompts else []
    prompts = new.prompts | {TASKS: short_hash(stable_json(task_prompts(examples)))}
    if old.prompts.get(OWN_CODE, prompts[OWN_CODE]) != prompts[OWN_CODE]:
        return ["the code of your program, its tools or its task has changed"]
    # Releases differ in which parts they record.
    names = {*old.prompts, *prompts} if OWN_CODE in old.prompts else old.prompts.keys() & prompts
    parts = _differing(old.prompts, prompts, names)
    return [f"the prompts of {parts} have changed"] if parts else []


def _differing(old: Mapping[str, str], new: Mapping[str, str], names: Iterable[str]) -> str:
    return ", ".join(sorted(name for name in names if old.get(name) != new.get(name)))


def _own_code(program: dspy.Module, examples: Sequence[dspy.Example]) -> list[str]:
    """The source of the user's own modules, tools, ways and first task."""
    modules = [module for _, module in modules_of(program)]
    attributes = [value for module in modules for value in vars(module).values()]
    tools = [tool for box in attributes if isinstance(box, dict) for tool in box.values() if callable(tool)]
    return sources_of(*modules, *filter(inspect.isroutine, attributes), *tools, examples[0].get("task"))


def _model_of(predictor: dspy.Predict) -> dspy.BaseLM | None:
    return predictor.model if isinstance(predictor, Role) else predictor.lm


def _describe_model(lm: dspy.BaseLM) -> Model:
    return Model(name=lm.model, settings=settings_of(lm))


def _settings(program: dspy.Module) -> dict[str, Any]:
    """Our modules know their settings. Of a user's own class, take the numbers that its constructor stored."""
    stored = _stored_arguments(program)
    settings: dict[str, Any] = {name: value for name, value in stored.items() if isinstance(value, int | float)}
    for path, part in parts_of(program).items():
        # An unset one is left out, so that a later release can add a setting and still resume the run.
        settings |= {f"{path}.{name}".lstrip("."): value for name, value in part.settings.items() if value is not None}
    settings |= {f"budget_{name}": limit for name, limit in vars(problem_budget(program)).items() if limit is not None}
    if tools := [name for _, module in modules_of(program) for name in _tool_names(module)]:
        settings["tools"] = tools
    return settings


def _worded_arguments(program: dspy.Module) -> dict[str, Any]:
    """The texts and lists that a user's constructor stored. They may be private, so only their hashes are kept."""
    stored = _stored_arguments(program)
    worded = [name for name, value in stored.items() if isinstance(value, str | list | tuple)]
    return {f"the argument {name}": stored[name] for name in worded if not ACCESS.search(name)}


def _stored_arguments(program: dspy.Module) -> dict[str, Any]:
    arguments = () if "" in parts_of(program) else inspect.signature(type(program).__init__).parameters
    return {name: vars(program).get(name) for name in arguments}


def _tool_names(module: dspy.Module) -> list[str]:
    tools = getattr(module, "tools", None)
    return list(tools) if isinstance(tools, Mapping) else []


def _models(header: Header, with_judge: bool) -> dict[str, Any]:
    roles = {f"model of {name}": model for name, model in header.role_models.items()}
    flat: dict[str, Any] = {"adapter": header.adapter}
    for title, model in {"model": header.model, "judge": header.judge if with_judge else None, **roles}.items():
        if model:
            flat |= {title: model.name, **{f"{name} of the {title}": value for name, value in model.settings.items()}}
    return flat


def _changes(prefix: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            before, after = ("unset" if side.get(name) is None else str(side[name]) for side in (old, new))
            short = len(before + after) < 200
            yield f"{prefix}{name} was {before}, and is now {after}" if short else f"{prefix}{name} has changed"
