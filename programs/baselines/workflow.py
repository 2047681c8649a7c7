"""CoM's methodologies in a fixed sequence (section 4.2 of its paper)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from metareason.metrics import Task
from metareason.programs.core.interpreter import GivenTools
from metareason.programs.core.settings import Common, Names, configured
from metareason.programs.core.steps import Step
from metareason.programs.methodologies import Methodology, role_name
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.runtime.errors import InputError

_CALCULATING = ("Analysis", "Coding", "Validation", "Conclusion")
_LOOKING_UP = ("Analysis", "Retrieval", "Conclusion")
_SEQUENCES: dict[str, Sequence[str]] = {"choice": _LOOKING_UP, "text": _LOOKING_UP}
_LONGEST = 100


class Workflow(MethodologyLoop):
    """The methodology loop with a fixed sequence in place of the selector, which is never called.

    A step whose tools are not at hand is skipped.

    Args:
        sequence: The methodologies' names, in order. The default is the paper's: Analysis, Retrieval, Conclusion for
            choices and short texts, and otherwise Analysis, Coding, Validation, Conclusion.
        methodologies, tools, interpreter, timeout: As for `MethodologyLoop`.
        faithful: If false, steps are checked as in `CoM`.
    """

    @configured
    def __init__(
        self,
        sequence: Annotated[Names, Field(min_length=1, max_length=_LONGEST)] | None = None,
        methodologies: Path | list[Methodology] | None = None,
        *,
        tools: GivenTools = None,
        interpreter: bool = True,
        timeout: Annotated[float, Field(gt=0, le=3600)] = 60,
        faithful: bool = True,
        **common: Unpack[Common],
    ) -> None:
        settings = self.settings
        # The sequence ends the loop, so its limit on rounds is out of reach.
        super().__init__(
            methodologies,
            _LONGEST + 1,
            tools=tools,
            interpreter=interpreter,
            timeout=timeout,
            faithful=faithful,
            **common,
        )
        settings["methodologies"] = self.settings["methodologies"]
        self.sequence = sequence
        known = {role_name(each.name): each.name for each in self._defined}
        for name in sequence or (*_CALCULATING, *_LOOKING_UP):
            if role_name(name) not in known:
                raise InputError(
                    f"There is no methodology {name!r}. Set sequence to some of {', '.join(known.values())}."
                )
        if role_name(self._last) in map(role_name, (sequence or ())[:-1]):
            raise InputError(f"{self._last} ends the loop, so it can only come last in the sequence.")

    def _candidate_formulas(self, problem: str) -> list[Methodology]:
        named = set(map(role_name, self.sequence or ()))
        return [each for each in self._formulas.entries if role_name(each.name) in named]

    def _offered(self, usable: list[Methodology], steps: Sequence[Step], task: Task) -> list[Methodology]:
        by_name = {role_name(each.name): each for each in usable}
        names = map(role_name, self.sequence or _SEQUENCES.get(task.kind, _CALCULATING))
        return [by_name[name] for name in names if name in by_name][len(steps) :][:1]
