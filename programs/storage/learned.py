"""Finding a program's parts and predictors, and moving what they have learned into and out of a saved file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import dspy
from pydantic_core import PydanticSerializationError, to_jsonable_python

from metareason.programs.core.briefing import Briefing
from metareason.programs.core.demos import demos_for
from metareason.programs.core.examples import NearestExamples, as_typed, examples_of, give_examples
from metareason.programs.core.interface import Interface
from metareason.programs.core.nearest import Embedder
from metareason.programs.core.program import Program
from metareason.programs.core.role import Role, roles
from metareason.programs.methodologies import Methodology
from metareason.programs.methodology_choice import menu_line
from metareason.programs.storage.saved_file import SavedExamples, SavedField, SavedRole
from metareason.runtime.dspy_compat import infer_prefix
from metareason.runtime.errors import InputError


def modules_of(module: dspy.Module, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, dspy.Module]]:
    """The module and all inside it, by path, parents first.

    DSPy's own walks will not do: one skips compiled parts, and the other enters the rival programs that optimizers
    attach to their result.
    """
    seen = set() if seen is None else seen
    seen.add(id(module))
    yield path, module
    for name, value in vars(module).items():
        items = value.items() if isinstance(value, dict) else enumerate(value) if type(value) in (list, tuple) else ()
        for label, child in [(name, value), *((f"{name}[{key}]", item) for key, item in items)]:
            if isinstance(child, dspy.Module) and id(child) not in seen:
                yield from modules_of(child, f"{path}.{label}".lstrip("."), seen)


def has_settings(kind: type) -> bool:
    """Whether the class is built from its `settings`: ours are, and so is a subclass that keeps their constructor."""
    return issubclass(kind, Program) and hasattr(kind.__init__, "__wrapped__")


def parts_of(program: dspy.Module) -> dict[str, Program]:
    """The outermost modules that are built from settings, by path. One of ours is its own only part."""
    parts: dict[str, Program] = {}
    for path, module in modules_of(program):
        if has_settings(type(module)) and _owner(path, parts) is None:
            parts[path] = module
    return parts


def predictors_of(program: dspy.Module) -> dict[str, dspy.Predict]:
    """Every predictor, by its name in a file.

    Inside our modules that is the role's name, so that their attributes can move without breaking saved files.
    """
    parts, found = parts_of(program), []
    for path, module in modules_of(program):
        if isinstance(module, dspy.Predict):
            owner = _owner(path, parts) if isinstance(module, Role) else None
            found.append(((path or "self") if owner is None else f"{owner}.{module.name}".lstrip("."), path, module))
    uses = Counter(name for name, _, _ in found)
    return {name if uses[name] == 1 else path: module for name, path, module in found}


def _owner(path: str, parts: dict[str, Program]) -> str | None:
    return next((part for part in parts if not part or path.startswith(f"{part}.")), None)


def trained_on(program: dspy.Module) -> list[str]:
    """The keys of the problems that tuned a program, or any module inside it."""
    return list(dict.fromkeys(key for _, module in modules_of(program) for key in getattr(module, "trained_on", ())))


def with_menu(instructions: str, menu: Iterable[Methodology]) -> str:
    """A selector's instruction, with the lines that it lacks added. An entry with a function has no line."""
    listed = [each for each in menu if not each.function]
    lost = [f"{each.name}: {each.when}" for each in listed if not menu_line(each.name).search(instructions)]
    return "\n".join([instructions.rstrip(), *lost]) if lost else instructions


def learned_by_each(program: dspy.Module) -> dict[str, SavedRole]:
    """The prompt of every predictor, by its name in a file."""
    interfaces = {id(role): part.interface for part in parts_of(program).values() for role in roles(part)}
    return {name: learned_by(name, each, interfaces.get(id(each))) for name, each in predictors_of(program).items()}


def learned_by(name: str, predictor: dspy.Predict, interface: Interface | None = None) -> SavedRole:
    """A predictor's prompt. Whatever a demonstration holds beside the signature's fields is left out.

    A role's labelled examples, which may have the fields of the user's `interface`, are kept as the role shows them.
    """
    fields, briefing = predictor.signature.fields, Briefing(interface.task if interface else None, interface)
    demos: list[dict[str, Any]] = []
    for demo in map(dict, predictor.demos):
        is_labelled = isinstance(predictor, Role) and not (demo.get("augmented") or "working" in demo)
        demos += demos_for(predictor.signature, [demo], briefing) if is_labelled else [demo]
    shown = [{key: value for key, value in demo.items() if key in fields or key == "augmented"} for demo in demos]
    try:
        demonstrations = to_jsonable_python(shown)
    except (PydanticSerializationError, UnicodeError) as error:
        raise InputError(f"A demonstration of the role {name} cannot be written as JSON: {error}") from None
    return SavedRole(
        instructions=predictor.signature.instructions,
        demonstrations=demonstrations,
        fields={key: _wording(key, field) for key, field in fields.items()},
        decisions=predictor.fields,
    )


def teach(predictor: dspy.Predict, saved: SavedRole) -> None:
    """Give a predictor a saved prompt."""
    signature = predictor.signature
    for name, wording in saved.fields.items():
        if name in signature.fields and _wording(name, signature.fields[name]) != wording:
            signature = signature.with_updated_fields(name, **_derived(name) | wording.model_dump(exclude_none=True))
    # DSPy strips the margin of all lines but the first. After an empty first line there is none to strip.
    predictor.signature = signature.with_instructions(f"\n{saved.instructions}")
    predictor.fields = dict(saved.decisions)
    predictor.demos = [
        dspy.Example({name: as_typed(value, signature.fields.get(name)) for name, value in demo.items()})
        for demo in saved.demonstrations
    ]


def examples_in(program: dspy.Module) -> list[SavedExamples]:
    """The program's nearest examples. Rows that several predictors share stand once."""
    found: dict[int, SavedExamples] = {}
    for name, predictor in predictors_of(program).items():
        examples = examples_of(predictor)
        if examples is None:
            continue
        if id(examples) in found:
            found[id(examples)].roles.append(name)
            continue
        found[id(examples)] = SavedExamples(
            roles=[name],
            inputs=examples.inputs,
            count=examples.count,
            most_chars=examples.most_chars,
            needs_embedder=examples.index.embedder is not None,
            rows=list(map(dict, examples.rows)),
        )
    return list(found.values())


def restore_examples(program: dspy.Module, saved: SavedExamples, embedder: Embedder | None) -> None:
    """Give saved rows to those of their roles that the program has."""
    if saved.needs_embedder and embedder is None:
        raise InputError("Its examples were found by an embedder. Supply the same one: load(path, embedder=...).")
    examples = NearestExamples(saved.rows, saved.inputs, saved.count, saved.most_chars, embedder)
    for name, predictor in predictors_of(program).items():
        if name in saved.roles:
            give_examples(predictor, examples)


def _wording(name: str, field: Any) -> SavedField:
    stated = field.json_schema_extra
    return SavedField(**{key: stated[key] for key, derived in _derived(name).items() if stated[key] != derived})


def _derived(name: str) -> dict[str, str]:
    return {"prefix": f"{infer_prefix(name)}:", "desc": f"${{{name}}}"}
