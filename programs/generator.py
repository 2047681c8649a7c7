"""MDToC's generator, which writes one next calculation or, where the task says how, lists several."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import dspy

from metareason.programs.adapter.values import items_in
from metareason.programs.core.call import Call
from metareason.programs.core.role import Role
from metareason.signatures.mdtoc import GAME24_LISTINGS, LIST_STEPS, Generate


class Generator(Role):
    """The role `generator`. A call's `arguments` hold all that it was given, so that the call can be made again."""

    signature: type[dspy.Signature]

    def __init__(self, reply_tokens: int) -> None:
        super().__init__("generator", Generate, reply_tokens=reply_tokens)

    def start_with_game24(self) -> None:
        """Take the instruction and the worked examples for listing moves, where they are saved and can be tuned."""
        self.signature = self.signature.with_instructions(LIST_STEPS)
        self.demos = [demo.copy() for demo in GAME24_LISTINGS]

    def forward(self, alternatives: int = 1, state_is_whole: bool = False, **inputs: Any) -> Call:
        """With several `alternatives` the calculation is a list. With `state_is_whole` it is not shown the past."""
        shown = inputs | {"problem": "", "calculations_so_far": ""} if state_is_whole else inputs
        signature: Any = self.signature  # To mypy, a class that it knows nothing of cannot be a cache's key.
        prompt = {"signature": _worded(signature, alternatives), "demos": self._demos_for(inputs)}
        call = super().forward(**prompt | shown)
        call.arguments = inputs | {"alternatives": alternatives, "state_is_whole": state_is_whole}
        return call

    def _demos_for(self, inputs: Mapping[str, Any]) -> list[Any]:
        """The demonstrations that follow this call's rule, since one that follows another shows the wrong form."""
        rule = inputs.get("rule", "")
        own = [*self.demos, *(self.examples.nearest(inputs) if self.examples else [])]
        for demos in (own, GAME24_LISTINGS):
            if fitting := [demo for demo in demos if demo.get("rule", rule) == rule]:
                return fitting
        return [demo for demo in own if demo not in GAME24_LISTINGS]


def listed_steps(calculation: str, alternatives: int) -> list[str]:
    """The different lines of a listing, and no more than were asked for."""
    return list(dict.fromkeys(items_in(calculation)))[:alternatives]


@lru_cache(maxsize=64)
def _worded(signature: type[dspy.Signature], alternatives: int) -> type[dspy.Signature]:
    """The signature that asks for this many calculations. A tuned instruction is kept as it is."""
    if signature.instructions in (Generate.instructions, LIST_STEPS):
        signature = signature.with_instructions(LIST_STEPS if alternatives > 1 else Generate.instructions)
    if alternatives == 1:
        return signature
    wanted = f"{alternatives} different steps, one on each line, and nothing else"
    return signature.delete("finished").with_updated_fields("calculation", desc=wanted)
