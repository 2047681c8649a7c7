"""Having a model rewrite one instruction with GEPA's own prompt, with no harm done when it fails."""

import inspect
from collections.abc import Sequence
from typing import Annotated

import dspy
from gepa.strategies.instruction_proposal import InstructionProposalSignature

from metareason.optimize.reflective_cases import Case, clipped
from metareason.programs.core.role import Role
from metareason.programs.methodologies import Methodology
from metareason.programs.storage.learned import with_menu
from metareason.runtime.errors import BranchError, InputError, ModelError
from metareason.runtime.models.profile import profile_of
from metareason.signatures.frame import Working

_LONGEST_CASES = 60_000
_CHARACTERS_A_CASE = 1500  # Where there is less room than this for each, fewer cases are shown.


class Reflect(dspy.Signature):
    """You improve the instruction of an assistant."""

    problem: str = dspy.InputField()
    working: Annotated[str, Working()] = dspy.OutputField()


class Writer:
    """A model that rewrites instructions, within the limits of its profile.

    Attributes:
        asked: How many rewrites it was asked for.
        failures: Why each of those that could not be used was not.
    """

    def __init__(self, lm: dspy.BaseLM | None) -> None:
        if lm is None:
            raise InputError("No model is set to write instructions. Give a reflection model.")
        self._lm, self._role = lm, Role("reflector", Reflect, tries=2)
        self.asked = 0
        self.failures: list[str] = []

    def rewrite(self, current: str, cases: Sequence[Case], most_chars: int, menu: Sequence[Methodology]) -> str | None:
        """A new instruction that lists every methodology of the `menu`, or None. The most telling cases come first."""
        profile = profile_of(self._lm)
        request = ""
        if profile.longest_addition:
            most_chars = min(most_chars, len(current) + profile.longest_addition)
            request += " Do not solve or repeat the examples."
        if menu:
            request += ' Keep one line "Name: when to use it" for each methodology.'
        # A character is at most about a token, so this leaves room for the rest of the prompt and the reply.
        room = min(profile.longest_cases or _LONGEST_CASES, profile.context or _LONGEST_CASES)
        cases = cases[: max(room // _CHARACTERS_A_CASE, 1)]
        template = InstructionProposalSignature.default_prompt_template
        inputs = {
            "current_instruction_doc": current,
            "dataset_with_feedback": [clipped(case, room // len(cases)) for case in cases],
            "prompt_template": f"{template} Use at most {most_chars:,} characters.{request}",
        }
        self.asked += 1
        try:
            proposed = InstructionProposalSignature.run(self._ask, inputs)["new_instruction"]
            return _fitted(proposed, current, most_chars, menu)
        except (BranchError, ModelError) as error:
            self.failures.append(str(error))
            return None

    def notes(self) -> list[str]:
        """A sentence for the summary, if any rewrite could not be used."""
        if not self.failures:
            return []
        count = f"{self.asked - len(self.failures)} of the reflection model's {self.asked} replies were usable."
        return [f"{count} The last that was not: {self.failures[-1].rstrip('.')}."]

    def _ask(self, prompt: Any) -> str:
        # The same cases may come round again, and the cache would then repeat a rewrite that has already lost.
        return self._role(problem=prompt, lm=self._lm, config={"rollout_id": self.asked}).working


def _fitted(proposed: str, current: str, most_chars: int, menu: Sequence[Methodology]) -> str:
    """The first paragraphs of a proposal that fit. Raises `BranchError` if they are no new instruction."""
    paragraphs = inspect.cleandoc(proposed).strip().split("\n\n")
    if not any(paragraphs):
        raise BranchError("the rewrite was empty")
    while paragraphs:
        text = with_menu("\n\n".join(paragraphs), menu)
        if text == current.strip():
            raise BranchError("the rewrite changed nothing within the limit on its length")
        if len(text) <= most_chars:
            return text
        paragraphs.pop()
    raise BranchError(f"the rewrite was longer than {most_chars:,} characters")
