"""Turning the prompts that an optimizer proposes into a program, within the limits on their size."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dspy

from metareason.optimize.options import Options
from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.adapter.prompts import Signature, marked
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.storage.learned import modules_of, predictors_of, with_menu
from metareason.runtime.dspy_compat import mark_uncompiled
from metareason.runtime.errors import InputError
from metareason.signatures.frame import Stated, Working

# What DSPy writes when an optimizer sets an empty instruction.
_IN_PLACE_OF_NONE = re.compile(r"Given the fields `.*`, produce the fields `.*`\.")


class Prompt(NamedTuple):
    """All that an optimizer can change in a role."""

    instructions: str
    demos: list[Any]


Candidate = dict[str, Prompt]
"""The prompts that differ from the starting program's, by role. The start itself is the empty candidate."""


class Candidates:
    """The programs that can be made from a starting one, which is never changed.

    Attributes:
        roles: The starting program's predictors that are to be tuned, by name.
        menus: For each selector among them, the methodologies that its instruction must list.
    """

    def __init__(self, start: dspy.Module, options: Options) -> None:
        self.start, self._most_demos, self._most_chars = start, options.demos, options.max_prompt_chars
        self.roles = _chosen(start, options.roles)
        loops = {id(module.selector): module for _, module in modules_of(start) if isinstance(module, MethodologyLoop)}
        self.menus = {name: loops[id(role)].methodologies() for name, role in self.roles.items() if id(role) in loops}

    def fit(self, proposed: Mapping[str, dspy.Predict]) -> Candidate:
        """What stands of a proposal. A role that it gives no demonstrations keeps those that it had."""
        candidate = {}
        for name, new in proposed.items():
            role = self.roles[name]
            instructions = self.fit_instructions(name, new.signature.instructions)
            demos = new.demos or role.demos
            if instructions != role.signature.instructions or demos != role.demos:
                demos = self._fit_demos(role.signature.with_instructions(instructions), demos)
            if instructions != role.signature.instructions or demos != role.demos:
                candidate[name] = Prompt(instructions, demos)
        return candidate

    def fit_instructions(self, name: str, text: str) -> str:
        """The text's first paragraphs that fit, or else the starting instruction."""
        before = self.roles[name].signature.instructions
        if _IN_PLACE_OF_NONE.fullmatch(text):
            return before
        paragraphs = inspect.cleandoc(text).strip().split("\n\n")
        while any(paragraphs) and "\n\n".join(paragraphs) != inspect.cleandoc(before).strip():
            text = with_menu("\n\n".join(paragraphs), self.menus.get(name, ()))
            if len(text) <= self._most_chars:
                return text
            paragraphs.pop()
        return before

    def _fit_demos(self, signature: Signature, demos: Sequence[Any]) -> list[Any]:
        """As many whole demonstrations as fit. Those that leave room for the others go first."""
        demos = [demo for demo in demos if is_worked(signature, demo)] or demos
        room, bare = self._most_chars - len(signature.instructions), prompt_length(signature, [], {})
        sizes = [prompt_length(signature, [demo], {}) - bare for demo in demos]
        share = room / max(self._most_demos, 1)
        kept: list[int] = []
        for at in sorted(range(len(demos)), key=lambda at: sizes[at] > share):
            if sizes[at] <= room and len(kept) < (self._most_demos or len(demos)) and demos[at] not in demos[:at]:
                kept.append(at)
                room -= sizes[at]
        return [demos[at] for at in sorted(kept)]

    def build(self, candidate: Candidate) -> dspy.Module:
        """A copy of the starting program with these prompts, and the very same models."""
        program, originals = self.start.deepcopy(), predictors_of(self.start)
        for name, role in predictors_of(program).items():
            role.lm = originals[name].lm
            if prompt := candidate.get(name):
                role.demos = [demo.copy() for demo in prompt.demos]
                if prompt.instructions != role.signature.instructions:
                    role.signature = role.signature.with_instructions(prompt.instructions)
        for _, module in modules_of(program):
            mark_uncompiled(module)
        vars(program).pop("optimization", None)
        return program


def prompt_length(signature: Signature, demos: list[Any], inputs: dict[str, Any]) -> int:
    """The characters of a prompt, as our adapter writes it."""
    prompt = PlainAdapter().format(signature, demos, inputs)
    return len(prompt.system or "") + sum(len(message.text or "") for message in prompt.messages)


def _chosen(program: dspy.Module, names: Sequence[str] | None) -> dict[str, dspy.Predict]:
    every = predictors_of(program)
    if not every:
        raise InputError(f"{type(program).__name__} has no role to tune.")
    if names is None:
        return every
    aliases = {key: (key, getattr(role, "name", None), getattr(role, "group", None)) for key, role in every.items()}
    known = dict.fromkeys(alias for each in aliases.values() for alias in each if alias)
    wanted = [name if name in known else name.lower().replace("-", "_") for name in names]
    for name in wanted or [""]:
        if name not in known:
            raise InputError(f"{type(program).__name__} has no role {name!r}. Its roles are {', '.join(known)}.")
    return {key: role for key, role in every.items() if set(aliases[key]) & set(wanted)}


def is_worked(signature: Signature, demo: Any) -> bool:
    """Whether a demonstration that should end on an answer has some working, and does end on it."""
    working, stated = marked(signature.output_fields, Working), marked(signature.output_fields, Stated)
    if not (working and stated):
        return True
    text, answer = str(demo.get(working) or "").strip(), str(demo.get(stated) or "")
    return bool(answer) and answer in text.rpartition("\n")[2] and len(text.replace(answer, "").split()) > 5
