"""The methodology-reasoning iterations of Chain of Methodologies (section 2.3 of the paper)."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, NamedTuple, Unpack

import dspy
from pydantic import Field

from metareason.metrics import Task
from metareason.metrics.steps import StepCheck
from metareason.programs.core.call import Call
from metareason.programs.core.interpreter import (
    GivenTools,
    Toolbox,
    Tools,
    describe_tools,
    holds_program,
    printed_calls,
    run_programs,
    tools_at_hand,
)
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result, without_vote
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, Names, configured
from metareason.programs.core.solutions import checked_solution
from metareason.programs.core.steps import Rejection, Step, announce, failure
from metareason.programs.core.unchecked import UncheckedTask
from metareason.programs.methodologies import PYTHON, Methodology, read_methodologies, role_name
from metareason.runtime.errors import BranchError, InputError, LimitReachedError
from metareason.runtime.sandbox import can_run_code
from metareason.signatures import Conclude, Reason, Select, WriteProgram

ANY_TOOL = "any_tool"  # In a methodology's `Tools`, it stands for any one of the tools at hand.
_MOST_RUNS = 3
_CHOICE_TOKENS = 200


class _Choice(NamedTuple):
    """The methodology of a round, the selector's call if it was asked, and why code chose if it did."""

    methodology: Methodology
    call: Call | None = None
    overruled: str = ""

    @property
    def reason(self) -> str:
        return self.call.reason if self.call and not self.overruled else ""


class MethodologyLoop(Program):
    """For up to `k` rounds: select a methodology, reason by it, and run the program if the step holds one.

    The last methodology ends the loop. It is not offered in round 1, and is forced in round `k`.

    Args:
        methodologies: A Markdown file of your own, or a list of methodologies. The default is our seven.
        k: The most rounds.
        tools: Functions that programs may call, as a list or by name. They run in this process.
        without: Names of methodologies to leave out, for an ablation.
        interpreter: If false, no code is run and a program's guessed output stands.
        timeout: The seconds that one program may take.
        faithful: Switch off all that is ours: the checks, and moving on a selector that repeats itself.

    Example:
        >>> MethodologyLoop(k=4)(problem="What is the 20th Fibonacci number?").answer
    """

    positional = ("problem", "task", "plan")

    @configured
    def __init__(
        self,
        methodologies: Path | list[Methodology] | None = None,
        k: Count = 8,
        *,
        tools: GivenTools = None,
        without: Names = [],  # noqa: B006  `configured` passes a copy.
        interpreter: bool = True,
        timeout: Annotated[float, Field(gt=0, le=3600)] = 60,
        faithful: bool = False,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        every = methodologies if isinstance(methodologies, list) else read_methodologies(methodologies)
        self.settings["methodologies"] = [each.model_dump(mode="json") for each in every]
        known = {role_name(each.name): each for each in every}
        for name in without:
            if known.pop(role_name(name), None) is None:
                raise InputError(f"There is no methodology {name!r}. There are {', '.join(m.name for m in every)}.")
        if not known:
            raise InputError("No methodology is left.")
        self._defined, self._last = list(known.values()), every[-1].name
        self.k, self.interpreter, self.timeout, self.faithful = k, interpreter, timeout, faithful
        self.tools = Toolbox(tools)
        menu = "\n".join([Select.instructions, *(f"{each.name}: {each.when}" for each in self._defined)])
        self.selector = Role("selector", Select.with_instructions(menu), tries=2, reply_tokens=_CHOICE_TOKENS)
        self.reasoners = {}
        for name, each in known.items():
            signature = Conclude if each.name == self._last else WriteProgram if each.tools else Reason
            # At a low temperature a step that ran on would do so again, and the next round can do without it.
            self.reasoners[name] = Role(
                name, signature.with_instructions(each.what), group="reasoner", retry_cut_off=signature is Conclude
            )

    def working_task(self, task: Task) -> Task:
        return UncheckedTask.of(task, with_tools=True) if self.faithful else task

    def forward(self, problem: str, task: Task = MATH, plan: str = "") -> Result:
        problem = f"{problem}\n\nPlan: {plan}" if plan else problem
        steps: list[Step] = []
        while offered := self._offered(steps, task):
            known = {"problem": problem, "steps_so_far": _history(steps)}
            if self.faithful:
                known["methodologies"] = self._definitions(task)
            try:
                choice = self._select(known, offered, steps, task)  # Equation 1
                steps.append(self._reason(known, choice, task))  # Equation 2
            except LimitReachedError:
                break
            if choice.methodology.name == self._last:
                break
        return self._result(steps, task)

    def apply(self, name: str, problem: str, task: Task) -> Result:
        """One step by the named methodology, with no selector. There is none if its tools are not at hand."""
        try:
            named = [each for each in self._usable(task) if each.name == name]
            return self._result([self._reason({"problem": problem}, _Choice(each), task) for each in named], task)
        except LimitReachedError as error:
            return self._result([failure(error, name=name)], task)

    def _usable(self, task: Task) -> list[Methodology]:
        tools = tools_at_hand(task, self.tools)
        at_hand = {PYTHON, ANY_TOOL, *tools} if tools else {PYTHON}
        if self.interpreter and not can_run_code():
            at_hand = set()
        return [each for each in self._defined if set(each.tools) <= at_hand]

    def _offered(self, steps: Sequence[Step], task: Task) -> list[Methodology]:
        """The methodologies that the round after these steps may use."""
        usable = self._usable(task) if len(steps) < self.k else []
        last = [each for each in usable if each.name == self._last]
        if len(steps) == self.k - 1 and last:
            return last
        return [each for each in usable if steps or each.name != self._last] or last

    def _definitions(self, task: Task) -> str:
        """Each What, as an optimizer has left it. Both prompts open with this; the Whens close the selector's."""
        whats = (f"{each.name}: {self._reasoner(each).signature.instructions}" for each in self._usable(task))
        return "\n".join(["A problem is solved in steps, each by one of these methodologies.", *whats])

    def _reasoner(self, methodology: Methodology) -> Role:
        return self.reasoners[role_name(methodology.name)]

    def _select(self, known: dict[str, str], offered: list[Methodology], steps: Sequence[Step], task: Task) -> _Choice:
        if len(offered) == 1:
            return _Choice(offered[0])
        signature, tools = self.selector.signature, ""
        if not self.faithful:
            signature = _without_lines(signature, tuple(each.name for each in self._defined if each not in offered))
            tools = describe_tools(tools_at_hand(task, self.tools))
        try:
            call = self.selector(**known, tools=tools, options=[each.name for each in offered], signature=signature)
        except BranchError as error:
            return _Choice(offered[-1] if steps else offered[0], overruled=f"Nothing was selected: {error}.")
        choice = _Choice(next(each for each in offered if each.name == call.methodology), call)
        return choice if self.faithful else _moved_on(choice, offered, steps)

    def _reason(self, known: dict[str, str], choice: _Choice, task: Task) -> Step:
        """One step, or a failure."""
        methodology, tools = choice.methodology, tools_at_hand(task, self.tools)
        shown = {name: tool for name, tool in tools.items() if methodology.tools or name in methodology.what}
        next_step = f"{methodology.name}. {choice.reason}".strip()
        if ANY_TOOL in methodology.tools:  # Without a pattern, a small model imports the tools and sets their options.
            next_step += f"\nEach line has the form {' or '.join(printed_calls(shown))}."
        inputs = {**known, "tools": describe_tools(shown), "next_step": next_step}
        reasoner = self._reasoner(methodology)
        try:
            if methodology.name == self._last:
                step = checked_solution(reasoner, task, **inputs)
            elif methodology.tools and self.interpreter:
                call = reasoner(**inputs, signature=_without_guess(reasoner.signature))
                step = Step(kind="methodology", text=call.working).with_calls(call)
            else:
                call = reasoner(**inputs)
                guess = call.result and f"\nResult: {call.result}"
                step = Step(kind="methodology", text=call.working + guess).with_calls(call)
        except LimitReachedError:
            raise
        except BranchError as error:
            return failure(error, name=methodology.name)
        step = step.copy_with(kind="methodology", name=methodology.name)
        step = step.copy_with(reason=choice.overruled or choice.reason, overruled=bool(choice.overruled))
        if choice.call:
            step = step.with_calls(choice.call)
        step = self._interpreted(step, task, tools)
        if methodology.name != self._last and not holds_program(step.text):
            step = _corrected(step, task.check_working(known["problem"], step.text))
        return announce(step)

    def _interpreted(self, step: Step, task: Task, tools: Tools) -> Step:
        """The step with its program's real output in place of the guess."""
        ran = run_programs(step.text, self.timeout, tools) if self.interpreter else None
        if ran is None:
            return step
        step = step.copy_with(**ran._asdict())
        if step.name == self._last and ran.output and not ran.error:
            step = step.copy_with(answer=task.extract(ran.output) or step.answer)
        return step

    def _result(self, steps: list[Step], task: Task) -> Result:
        taken = [step for step in steps if step.kind == "methodology"]
        concluded = bool(taken) and taken[-1].name == self._last
        answer = taken[-1].answer if concluded else None
        if not answer:  # A passage that a search found is no answer.
            searches = [each.name for each in self._defined if {"search", ANY_TOOL} & set(each.tools)]
            answer = _answer_so_far([step for step in taken if step.name not in searches], task)
        result = without_vote(answer, "", steps, task)
        result.solution = _history(steps)
        if result.answer is not None:
            rounds = f"{len(steps)} round{'s' * (len(steps) != 1)}"
            result.stopped = "concluded" if concluded and len(steps) < self.k else f"ended after {rounds}"
        return result

    def methodologies(self) -> list[Methodology]:
        """The methodologies as they now stand, with whatever an optimizer rewrote.

        Raises `InputError` if the selector's instruction has lost the `Name: when` line of one.
        """
        current = []
        for each in self._defined:
            if not (when := menu_line(each.name).search(self.selector.signature.instructions)):
                raise InputError(f'The selector\'s instruction has no line "{each.name}: ...".')
            what = self._reasoner(each).signature.instructions
            current.append(each.model_copy(update={"when": when[1].strip(), "what": what}))
        return current


def menu_line(name: str) -> re.Pattern[str]:
    """Matches a methodology's `Name: when` line in a selector's instruction. Its group is the When."""
    return re.compile(rf"(?im)^[ \t\d.*#-]*{re.escape(name)}[ *]*:[ *]*(\S.*)\n?")


@lru_cache(maxsize=64)
def _without_lines(signature: type[dspy.Signature], names: tuple[str, ...]) -> type[dspy.Signature]:
    """The selector's signature without these methodologies' lines. Whatever else an optimizer wrote stays."""
    instructions = signature.instructions
    for name in names:
        instructions = menu_line(name).sub("", instructions)
    return signature.with_instructions(instructions)


@lru_cache(maxsize=64)
def _without_guess(signature: type[dspy.Signature]) -> type[dspy.Signature]:
    """A program's real output would replace the guess, and asking for one tempts a model to print it."""
    return signature.delete("result")


def _moved_on(choice: _Choice, offered: list[Methodology], steps: Sequence[Step]) -> _Choice:
    """Ours: a selector that goes in circles is sent to a program, if none has run, or else to the end."""
    name, used = choice.methodology.name, [step.name for step in steps]
    allowed = _MOST_RUNS if choice.methodology.tools else 1
    if used[-allowed:] != [name] * allowed:
        return choice
    programs = [each for each in offered if each.tools and each.name not in used and not any(s.code for s in steps)]
    return _Choice([*programs, offered[-1]][0], choice.call, f"The selector chose {name} again, and was moved on.")


def _corrected(step: Step, check: StepCheck) -> Step:
    """Ours: later rounds read a refuted step with its correction, or else with the reason."""
    if check.holds is not False:
        return step
    rejection = Rejection(text=step.text, reason=check.reason, by="code", calls=step.calls[:1])
    if check.carried:
        return step.copy_with(text=check.carried, rejected=[rejection.copy_with(changed_by="code", repaired=True)])
    return step.copy_with(text=f"{step.text}\nA check found a fault. {check.reason}", rejected=[rejection])


def _history(steps: Sequence[Step]) -> str:
    parts = []
    for step in steps:
        if step.kind == "methodology":
            output = f"\nOutput: {step.output or '(nothing)'}" if step.code and (step.output or not step.error) else ""
            parts.append(f"[{step.name}]\n{step.text}{output}" + (f"\nError: {step.error}" if step.error else ""))
    return "\n\n".join(parts)


def _answer_so_far(steps: Sequence[Step], task: Task) -> str | None:
    """With no conclusion, the answer of the last step that has one."""
    for step in reversed(steps):
        text = (step.output or "") if step.code else step.text
        if not step.error and (answer := task.extract(text)):
            return answer
    return None
