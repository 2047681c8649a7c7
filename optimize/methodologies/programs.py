"""From a program and its training problems to a candidate that has the learned entries."""

import ast
import re
from collections.abc import Sequence

import dspy

from metareason.optimize.methodologies.cases import MOST_CASES, Cases, with_numbers
from metareason.optimize.methodologies.descriptions import telling_word
from metareason.optimize.methodologies.drafts import Draft
from metareason.optimize.methodologies.findings import findings
from metareason.optimize.methodologies.learner import Learner
from metareason.optimize.training import Learned, Training, copy_of
from metareason.programs.auto import Auto
from metareason.programs.core.role import assign_models, roles
from metareason.programs.function_caller import FunctionCaller
from metareason.programs.methodologies import Methodology, role_name, write_methodologies
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.storage.learned import modules_of
from metareason.runtime.budget import raise_if_halted
from metareason.runtime.errors import BudgetSpent, InputError
from metareason.runtime.sandbox import can_run_code

_SAMPLE = 100


def can_learn_methodologies(program: dspy.Module, examples: Sequence[dspy.Example]) -> bool:
    """Whether `learn_methodologies` would try, given these prepared examples. It asks no model."""
    return _obstacle(program, examples) is None


def learn_methodologies(program: dspy.Module, training: Training) -> Learned:
    """A copy of an `Auto` with entries whose functions gave the training answers, and notes on the search."""
    obstacle = _obstacle(program, training.train)
    if obstacle or not isinstance(program, Auto):
        return Learned(notes=[f"No methodologies were sought, since {obstacle}."])
    cases = Cases(program, training.train, training.options.metric)
    given, model = program.methodologies(), next((role.model for role in roles(program)), dspy.settings.lm)
    learner = Learner(cases, given, program.functions or FunctionCaller(), training.options)
    limits = []
    try:
        with dspy.context(lm=model):
            learner.run(training.say)
    except BudgetSpent:
        raise_if_halted()  # Being cancelled is not the same as reaching a limit.
        limits.append("The budget ended the search for methodologies. With more, it would go on from here.")
    if len(training.train) > MOST_CASES:
        limits.append(f"Methodologies were sought in the first {MOST_CASES:,} training problems.")
    kept = learner.kept()
    notes, entries = [*findings(learner, kept), *limits], _entries(given, kept)
    if entries == given:
        return Learned(notes=notes)
    candidate = copy_of(program)
    candidate.use_methodologies(entries)
    if program.functions is None and model is not None and model is not dspy.settings.lm:
        assign_models(candidate.functions, {"solver": model})
    return Learned({"methodologies": candidate}, notes)


def methodologies_text(program: dspy.Module) -> str:
    """A program's methodologies as Markdown, which is empty if an `Auto` has none.

    Raises `InputError` if the program is of a kind that has no methodologies.
    """
    for _, module in modules_of(program):
        if isinstance(module, Auto | MethodologyLoop):
            return write_methodologies(module.methodologies()) if module.methodologies() else ""
    raise InputError(f"{type(program).__name__} has no methodologies. Use --program auto or com.")


def _obstacle(program: dspy.Module, examples: Sequence[dspy.Example]) -> str | None:
    if not isinstance(program, Auto):
        return f"they are learned for Auto, and this is {type(program).__name__}"
    sample = examples[:_SAMPLE]
    numeric = [example for example, _ in with_numbers(sample) if re.search(r"\d", example.problem)]
    if len(numeric) < max(2, len(sample) / 4):
        return "too few answers are numbers that a function could calculate from the problem"
    return None if can_run_code() else "this system cannot confine the code that a model writes"


def _entries(given: Sequence[Methodology], kept: Sequence[Draft]) -> list[Methodology]:
    """The user's entries in their order, and then the new ones by name. Each entry and function has its own name."""
    checked = {draft.written.name: draft.entry() for draft in kept if draft.is_given}
    entries = [checked.get(entry.name, entry) for entry in given]
    new = [_entry(draft, kept) for draft in kept if not draft.is_given]
    for entry in sorted(new, key=lambda each: each.name.casefold()):
        names = {"selector", "reasoner", *(role_name(each.name) for each in entries)}
        functions = {each.definition.name for each in entries if each.function}
        name, function, number = entry.name, entry.definition.name, 1
        while role_name(name) in names or function in functions:
            number += 1
            name = f"{entry.name} {number}" if role_name(name) in names else name
            function = f"{entry.definition.name}_{number}" if function in functions else function
        entries.append(_renamed(entry, name, function))
    return entries


def _entry(draft: Draft, kept: Sequence[Draft]) -> Methodology:
    """The draft's entry. If others have its name, it gets a word of its problems that tells it from them."""
    entry, others = draft.entry(), [other for other in kept if other is not draft]
    namesakes = [other for other in others if role_name(other.written.name) == role_name(entry.name)]
    if not namesakes:
        return entry
    own = draft.held
    for rivals in (others, namesakes):
        theirs = {case for rival in rivals for case in rival.held}
        only_own = [case.text for case in own if case not in theirs]
        if word := telling_word(only_own, [case.text for case in theirs.difference(own)]):
            when = f'{entry.when.rstrip(".")}, and the problem says "{word}".'
            return entry.model_copy(update={"name": f"{entry.name} ({word})", "when": when})
    return entry


def _renamed(entry: Methodology, name: str, function: str) -> Methodology:
    old = entry.definition.name

    def rename(code: str) -> str:
        tree = ast.parse(code)
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == old:
                node.name = function
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == old:
                node.func.id = function
        return ast.unparse(tree)

    examples = tuple(each.model_copy(update={"call": rename(each.call)}) for each in entry.examples)
    return entry.model_copy(update={"name": name, "function": rename(entry.function), "examples": examples})
