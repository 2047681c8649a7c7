"""Saving a program as one JSON file, and loading it without running anything from the file."""

import inspect
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dspy
from pydantic_core import to_jsonable_python

from metareason.programs.auto import Auto
from metareason.programs.concept_tree import ConceptTree
from metareason.programs.core.examples import ExamplePredict
from metareason.programs.core.interpreter import GivenTools, Toolbox, Tools
from metareason.programs.core.nearest import Embedder
from metareason.programs.core.program import Program
from metareason.programs.core.role import Role, assign_models
from metareason.programs.majority_review import MajorityReview
from metareason.programs.mdtoc import PRESETS
from metareason.programs.methodology_choice import menu_line
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.storage.auto_ways import is_inside_ways, restore_ways, with_todays_paths
from metareason.programs.storage.catalog import PROGRAMS
from metareason.programs.storage.learned import (
    examples_in,
    has_settings,
    learned_by,
    learned_by_each,
    modules_of,
    parts_of,
    predictors_of,
    restore_examples,
    teach,
    trained_on,
    with_menu,
)
from metareason.programs.storage.saved_file import (
    FORMAT_VERSION,
    SavedModule,
    SavedProgram,
    SavedRole,
    read_saved,
    write_saved,
)
from metareason.programs.storage.stock_modules import STOCK_CLASSES, describe_stock, stock_arguments
from metareason.programs.verified_calculation import VerifiedCalculation
from metareason.runtime.dspy_compat import DecisionState, mark_uncompiled
from metareason.runtime.errors import InputError

_CLASSES: dict[str, type[Program]] = {
    **PROGRAMS,
    "concept-tree": ConceptTree,
    "verified-calculation": VerifiedCalculation,
    "majority-review": MajorityReview,
    "methodology-loop": MethodologyLoop,
}
_CUSTOM = "custom:"


def save(program: dspy.Module, path: str | Path) -> None:
    """Write a program's class, settings, prompts and examples as one JSON file, with what compiling found.

    It holds no model, key or address, and no code but its methodologies' functions. An existing file is replaced in
    one step.
    """
    if not isinstance(program, dspy.Module):
        raise InputError(f"Only a program can be saved, not {type(program).__name__}. Call save(program, path).")
    parts = {name: _describe(part) for name, part in parts_of(program).items()}
    whole = (
        parts.pop("", None)
        or describe_stock(program)
        or SavedModule(class_name=_class_name(type(program)), settings={})
    )
    optimization: Any = vars(program).get("optimization")
    saved = SavedProgram(
        format="metareason-program",
        version=FORMAT_VERSION,
        written_by=f"metareason {version('metareason')}",
        **dict(whole),
        parts=parts,
        roles=learned_by_each(program),
        examples=examples_in(program),
        optimization=optimization.saved() if hasattr(optimization, "saved") else None,
        trained_on=trained_on(program),
    )
    write_saved(saved, path)


def load(
    path: str | Path,
    /,
    models: Mapping[str, dspy.BaseLM] | None = None,
    tools: GivenTools = None,
    *,
    cls: type[dspy.Module] | None = None,
    embedder: Embedder | None = None,
    **settings: Any,
) -> dspy.Module:
    """Build a saved program. Raises `InputError`, naming the fault, if it cannot be built whole.

    Args:
        path: A file written by `save` or `metareason optimize`.
        models: A model for some roles, by the role's name. The others use DSPy's.
        tools: The functions that the program had when it was saved, as a list or by name.
        cls: The program's class, if it is your own.
        embedder: The one that found its nearest examples, if it was compiled with one.
        **settings: Settings that replace the saved ones. For your own class, its constructor's arguments. A new
            `preset` replaces the saved sizes, and new `methodologies` the instructions of the selector and reasoners.

    Example:
        >>> load("tuned.json", models={"planner": big_model}, budget_tokens=4000)(problem="What is 17 * 23?").answer
    """
    if not isinstance(models, Mapping | None):
        raise InputError("models must map the names of roles to models. On the command line, use --role-model.")
    saved, given = with_todays_paths(read_saved(path)), Toolbox(tools)
    try:
        kind = _class_of(saved, cls)
        if saved.class_name in STOCK_CLASSES:
            if cls is None and (unknown := sorted(settings.keys() - saved.settings.keys())):
                raise InputError(f"{saved.class_name} has no setting {unknown[0]!r}.")
            settings = stock_arguments(saved) | settings
        program = kind(**_arguments(kind, saved, given)) if has_settings(kind) else _own(kind, saved, given, settings)
        if not (has_settings(kind) and "signature" in settings):
            _check_validators(program)
        roles = restore_ways(program, saved.roles)
        _check_roles(program, roles)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name, predictor in predictors_of(program).items():
        teach(predictor, roles[name])
    if settings and has_settings(kind):
        arguments = _arguments(kind, saved, given)
        if "preset" in settings:  # The file holds the numbers that the old preset stood for.
            arguments = {name: value for name, value in arguments.items() if name not in PRESETS["small"]}
        changed = kind(**arguments | settings)
        restore_ways(changed, roles)
        program = _carry_over(program, changed, new_methodologies="methodologies" in settings)
    for examples in saved.examples:
        if lost := [name for name in examples.roles if name not in saved.roles]:
            raise InputError(f"{path}: Its examples are for a role {lost[0]!r}, which it lacks.")
        restore_examples(program, examples, embedder)
    assign_models(program, models or {})
    if saved.optimization and not (settings and has_settings(kind)):  # It says nothing of other settings.
        program.optimization = saved.optimization
    if saved.trained_on:
        program.trained_on = saved.trained_on
    return program


def _class_name(kind: type) -> str:
    kind = dspy.Predict if kind is ExamplePredict else kind
    return next((name for name, ours in _CLASSES.items() if ours is kind), _CUSTOM + kind.__name__)


def _describe(part: Program) -> SavedModule:
    settings = to_jsonable_python(part.settings)
    return SavedModule(class_name=_class_name(type(part)), settings=settings, tools=list(_tools_of(part)))


def _tools_of(part: dspy.Module) -> dict[str, Callable[..., Any]]:
    boxes = [module.tools for _, module in modules_of(part) if isinstance(vars(module).get("tools"), Toolbox)]
    return {name: tool for box in boxes for name, tool in box.items()}


def _class_of(saved: SavedProgram, cls: type[dspy.Module] | None) -> type[dspy.Module]:
    if cls is not None:
        if not (isinstance(cls, type) and issubclass(cls, dspy.Module)):
            raise InputError(f"cls must be a subclass of dspy.Module, not {cls!r}.")
        return cls
    if saved.class_name in _CLASSES | STOCK_CLASSES:
        return (_CLASSES | STOCK_CLASSES)[saved.class_name]
    if saved.class_name.startswith(_CUSTOM):
        name = saved.class_name.removeprefix(_CUSTOM)
        raise InputError(f"It holds your own class {name!r}. Load it in Python, with metareason.load(path, cls=...).")
    raise InputError(f"This release has no program {saved.class_name!r}. It has {', '.join(_CLASSES)}.")


def _arguments(kind: type[dspy.Module], saved: SavedModule, tools: Tools) -> dict[str, Any]:
    """The constructor's arguments."""
    if missing := [name for name in saved.tools if name not in tools]:
        raise InputError(f"The tool {missing[0]!r} is missing. Supply it with --tools, or load(path, tools=...).")
    if isinstance(saved.settings.get("methodologies"), str):
        raise InputError("Its methodologies must stand in the file itself, which may name no other file.")
    if isinstance(saved.settings.get("signature"), str):  # DSPy imports the modules that such a text names.
        raise InputError("Its signature must be a JSON schema, as metareason.save writes it.")
    if reserved := saved.settings.keys() & {"self", "cls"}:
        raise InputError(f"There is no setting {reserved.pop()!r}.")
    settings = dict(saved.settings)
    if issubclass(kind, Auto) and "ways" not in settings:  # Saved when its ways were fixed, and tuned in all of them.
        settings["policy"] = {"order": ["reread", "sample", "free", "program", "sample", "sample", "concept"]}
    if "tools" not in inspect.signature(kind.__init__).parameters:
        return settings
    # Prompts list the tools, so the saved order comes first.
    return {**settings, "tools": {name: tools[name] for name in (*saved.tools, *tools)}}


def _own(kind: type[dspy.Module], saved: SavedProgram, tools: Tools, arguments: dict[str, Any]) -> dspy.Module:
    """A user's own program. Its constructor makes the parts, and the file decides their settings."""
    try:
        inspect.signature(kind.__init__).bind(None, **arguments)
    except TypeError as error:
        raise InputError(f"{kind.__name__} cannot be built: {error}. Pass its arguments to load.") from None
    program = kind(**arguments).deepcopy()  # The arguments may be modules that the caller still uses.
    parts = parts_of(program)
    for name, wanted in saved.parts.items():
        if is_inside_ways(name):  # The settings of its `Auto` decide these.
            continue
        part = parts.get(name)
        if part is None or _class_name(type(part)) != wanted.class_name:
            raise InputError(f"{kind.__name__} has no part {name!r} of the class {wanted.class_name!r}.")
        own = _tools_of(part)
        at_hand = {**own, **{key: tool for key, tool in tools.items() if key in wanted.tools}}
        if _describe(part) != wanted or at_hand != own:
            before = predictors_of(part)
            # In place, since the user's class may refer to the part from anywhere.
            interface, rebuilt = part.interface, type(part)(**_arguments(type(part), wanted, at_hand))
            part.__dict__ = dict(vars(rebuilt))
            if interface and interface.stored["fields"] == (wanted.settings.get("signature") or {}).get("fields"):
                part.interface = interface  # It has the user's own classes.
            for key, role in predictors_of(part).items():
                if isinstance(old := before.get(key), Role):
                    role._pin, role.lm = old._pin, old.lm
    for _, module in modules_of(program):
        mark_uncompiled(module)
    return program


def _check_validators(program: dspy.Module) -> None:
    for part in parts_of(program).values():
        if part.interface:
            part.interface.check_validators()


def _check_roles(program: dspy.Module, roles: Mapping[str, SavedRole]) -> None:
    predictors, kind = predictors_of(program), type(program).__name__
    if missing := [name for name in predictors if name not in roles]:
        raise InputError(f"The role {missing[0]!r} of {kind} is missing from the file.")
    for name, role in roles.items():
        if name not in predictors:
            raise InputError(f"The file has a role {name!r}, which {kind} lacks.")
        if lost := [field for field in role.fields if field not in predictors[name].signature.fields]:
            raise InputError(f"The role {name!r} was saved with a field {lost[0]!r}, which it now lacks.")
        try:
            DecisionState(predictors[name].signature, role.decisions)
        except (ValueError, TypeError) as error:
            raise InputError(f"The decisions of the role {name!r} do not fit it: {error}") from None


def _carry_over(old: dspy.Module, new: dspy.Module, *, new_methodologies: bool) -> dspy.Module:
    """Give a program with other settings what the roles that it shares with the old one have learned."""
    before = predictors_of(old)
    loops = [module for _, module in modules_of(new) if isinstance(module, MethodologyLoop)]
    for name, role in predictors_of(new).items():
        if name not in before:
            continue
        learned = learned_by(name, before[name])
        if new_methodologies and any(role is loop.selector or role in loop.reasoners.values() for loop in loops):
            learned.instructions = role.signature.instructions
        for loop in loops:
            if role is loop.selector:
                _fit_menu(learned, loop)
        teach(role, learned)
    return new


def _fit_menu(selector: SavedRole, loop: MethodologyLoop) -> None:
    """Make a tuned selector list and choose only the methodologies that the loop now has."""
    present = {each.name: each for each in loop.methodologies()}
    for name in (each["name"] for each in loop.settings["methodologies"]):
        if name not in present:
            selector.instructions = menu_line(name).sub("", selector.instructions)
    selector.instructions = with_menu(selector.instructions, present.values())
    selector.demonstrations = [demo for demo in selector.demonstrations if demo.get("methodology") in present]
