"""The methodology-reasoning iterations of Chain of Methodologies (section 2.3 of the paper)."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Unpack

import dspy
from pydantic import Field

from metareason.metrics import Task, TextTask
from metareason.metrics.steps import StepCheck
from metareason.programs.core.interpreter import (
    GivenTools,
    Toolbox,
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
from metareason.programs.core.unchecked import UncheckedTask, typed_of
from metareason.programs.function_caller import FunctionCaller
from metareason.programs.methodologies import PYTHON, EntryIndex, Methodology, read_methodologies, role_name
from metareason.programs.methodology_choice import Choice, menu_line, menu_of, moved_on, without_lines
from metareason.runtime.errors import BranchError, InputError, LimitReachedError
from metareason.runtime.sandbox import can_run_code
from metareason.runtime.scope import within
from metareason.signatures import Conclude, Reason, Select, WriteProgram

ANY_TOOL = "any_tool"  # In a methodology's `Tools`, it stands for any one of the tools at hand.
_MOST_FORMULAS = 4
_CHOICE_TOKENS = 200
_ANY_VALUE = TextTask()  # A function's result need not be the answer, so the problem's own task does not judge it.


class MethodologyLoop(Program):
    """For up to `k` rounds: select a methodology, reason by it, and run the program if the step holds one.

    The last methodology without a function ends the loop. It is not offered in round 1, and is forced in round `k`.

    A methodology with a function is a formula. Only the few that are nearest to the problem are offered, and they share
    one caller, which supplies the arguments. A list of nothing but formulas is joined by our seven.

    Args:
        methodologies: A Markdown file of your own, or a list of methodologies. The default is our seven.
        k: The most rounds.
        tools: Functions that programs may call, as a list or by name. They run in this process. Within one problem, a
            call with the same arguments runs once, and its result or its error is shared.
        without: Names of methodologies to leave out, for an ablation.
        interpreter: If false, no code is run and a program's guessed output stands.
        timeout: The seconds that one program may take.
        faithful: Open every prompt with all the methodologies, as the paper does. It also switches off the checks, and
            moving on a selector that repeats itself.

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
        if every and all(each.function for each in every):
            every = _joined_by_ours(every)
        self.settings["methodologies"] = [each.model_dump(mode="json") for each in every]
        known = {role_name(each.name): each for each in every}
        for name in without:
            if known.pop(role_name(name), None) is None:
                raise InputError(f"There is no methodology {name!r}. There are {', '.join(m.name for m in every)}.")
        by_reasoning = {name: each for name, each in known.items() if not each.function}
        if not by_reasoning:
            raise InputError("No methodology is left that can take a step without a function.")
        self._defined = list(known.values())
        self._last = next(each.name for each in reversed(every) if not each.function)
        self.k, self.interpreter, self.timeout, self.faithful = k, interpreter, timeout, faithful
        self.tools = Toolbox(tools)
        menu = f"{Select.instructions}\n{menu_of(by_reasoning.values())}"
        self.selector = Role("selector", Select.with_instructions(menu), tries=2, reply_tokens=_CHOICE_TOKENS)
        self.reasoners = {}
        for name, each in by_reasoning.items():
            signature = Conclude if each.name == self._last else WriteProgram if each.tools else Reason
            # At a low temperature a step that ran on would do so again, and the next round can do without it.
            self.reasoners[name] = Role(
                name, signature.with_instructions(each.what), group="reasoner", retry_cut_off=signature is Conclude
            )
        self._formulas = EntryIndex([each for each in self._defined if each.function])
        if self._formulas.entries:
            self.functions = FunctionCaller()
            self.functions.use([each for each in every if each.function])

    def working_task(self, task: Task) -> Task:
        return UncheckedTask.of(task, with_tools=True) if self.faithful else task

    def forward(self, problem: str, task: Task = MATH, plan: str = "") -> Result:
        problem = f"{problem}\n\nPlan: {plan}" if plan else problem
        usable = self._usable(problem, task)
        steps: list[Step] = []
        while offered := self._offered(usable, steps, task):
            known = {"methodologies": self._opening(usable), "problem": problem, "steps_so_far": _history(steps)}
            try:
                choice = self._select(known, offered, steps, task)  # Equation 1
                steps.append(self._take_step(known, choice, task))  # Equation 2
            except LimitReachedError:
                break
            if choice.methodology.name == self._last:
                break
        return self._result(steps, task)

    def apply(self, name: str, problem: str, task: Task) -> Result:
        """Take one step by the named methodology, with no selector. No step is taken if its tools are not at hand."""
        named = [each for each in self._usable(problem, task) if each.name == name]
        try:
            steps = [self._take_step({"problem": problem}, Choice(each), task) for each in named]
        except LimitReachedError as error:
            steps = [failure(error, name=name)]
        return self._result(steps, task)

    def methodologies(self) -> list[Methodology]:
        """The methodologies as they now stand, with whatever an optimizer rewrote.

        Raises `InputError` if the selector's instruction has lost the `Name: when` line of one.
        """
        return [each if each.function else self._as_tuned(each) for each in self._defined]

    def _as_tuned(self, methodology: Methodology) -> Methodology:
        line = menu_line(methodology.name).search(self.selector.signature.instructions)
        if not line:
            raise InputError(f'The selector\'s instruction has no line "{methodology.name}: ...".')
        return methodology.model_copy(update={"when": line[1].strip(), "what": self._what(methodology)})

    def _what(self, methodology: Methodology) -> str:
        """A methodology's What, as an optimizer has left it."""
        if methodology.function:
            return methodology.what
        return self.reasoners[role_name(methodology.name)].signature.instructions

    def _usable(self, problem: str, task: Task) -> list[Methodology]:
        """The formulas that are nearest to the problem, and then the other methodologies whose tools are at hand."""
        tools = tools_at_hand(task, self.tools)
        at_hand = {PYTHON, ANY_TOOL, *tools} if tools else {PYTHON}
        if self.interpreter and not can_run_code():
            at_hand = set()
        formulas = self._candidate_formulas(problem) if self.interpreter and can_run_code() else []
        return formulas + [each for each in self._defined if not each.function and set(each.tools) <= at_hand]

    def _candidate_formulas(self, problem: str) -> list[Methodology]:
        return [match.entry for match in self._formulas.nearest(problem, _MOST_FORMULAS)]

    def _offered(self, usable: list[Methodology], steps: Sequence[Step], task: Task) -> list[Methodology]:
        """The methodologies that the round after these steps may use."""
        if len(steps) >= self.k:
            return []
        last = [each for each in usable if each.name == self._last]
        if len(steps) == self.k - 1 and last:
            return last
        others = [each for each in usable if each.name != self._last]
        return others if others and not steps else others + last

    def _opening(self, usable: list[Methodology]) -> str:
        """The text that opens every prompt. The paper's holds all the methodologies."""
        if not self.faithful:
            return "A problem is solved in steps, each by one methodology."
        whats = (f"{each.name}: {self._what(each)}" for each in usable)
        return "\n".join(["A problem is solved in steps, each by one of these methodologies.", *whats])

    def _select(self, known: dict[str, str], offered: list[Methodology], steps: Sequence[Step], task: Task) -> Choice:
        """Ask the selector for the next methodology, if there is more than one to choose from."""
        if len(offered) == 1:
            return Choice(offered[0])
        by_name = {each.name: each for each in offered}
        inputs: dict[str, Any] = {**known, "formulas": menu_of(each for each in offered if each.function)}
        if not self.faithful:
            withheld = tuple(each.name for each in self._defined if not each.function and each.name not in by_name)
            inputs["signature"] = without_lines(self.selector.signature, withheld)
            inputs["tools"] = describe_tools(tools_at_hand(task, self.tools))
        try:
            call = self.selector(**inputs, options=list(by_name))
        except BranchError as error:
            return Choice(offered[-1] if steps else offered[0], overruled=f"Nothing was selected: {error}.")
        choice = Choice(by_name[call.methodology], call)
        return choice if self.faithful else moved_on(choice, offered, steps)

    def _take_step(self, known: dict[str, str], choice: Choice, task: Task) -> Step:
        """Take one step by the chosen methodology. A role that gives no usable reply makes it a failure."""
        methodology = choice.methodology
        try:
            step = self._calculate(known, choice) if methodology.function else self._reason(known, choice, task)
        except LimitReachedError:
            raise
        except BranchError as error:
            return failure(error, name=methodology.name)
        step = step.copy_with(
            name=methodology.name, reason=choice.overruled or choice.reason, overruled=bool(choice.overruled)
        )
        return announce(step.with_calls(choice.call) if choice.call else step)

    def _calculate(self, known: dict[str, str], choice: Choice) -> Step:
        """Have the caller supply a formula's arguments, which may come from earlier steps, and run its function."""
        formula, problem = choice.methodology, known["problem"]
        if known.get("steps_so_far"):
            problem += f"\n\nSteps so far:\n{known['steps_so_far']}\n\nNext step: {formula.name}. {choice.reason}"
        with within(watch=None):  # The step is announced once it is whole.
            # A formula that code chose, and not the selector, must be confirmed to fit.
            attempt = self.functions.attempt(problem, _ANY_VALUE, [formula], lambda _: not choice.overruled)
        step = attempt.steps[-1]
        if step.kind == "failure":
            return step
        if step.code:
            return step.copy_with(kind="methodology", text=f"{formula.what}\n{step.code}", answer=None)
        return step.copy_with(kind="methodology", text="", error=f"{formula.name} does not fit this problem.")

    def _reason(self, known: dict[str, str], choice: Choice, task: Task) -> Step:
        """Have a methodology's own role write the step, and then run its program or check its working."""
        methodology, tools = choice.methodology, tools_at_hand(task, self.tools)
        shown = {name: tool for name, tool in tools.items() if methodology.tools or name in methodology.what}
        next_step = f"{methodology.name}. {choice.reason}".strip()
        if ANY_TOOL in methodology.tools:  # Without a pattern, a small model imports the tools and sets their options.
            next_step += f"\nEach line has the form {' or '.join(printed_calls(shown))}."
        inputs: dict[str, Any] = {**known, "tools": describe_tools(shown), "next_step": next_step}
        reasoner = self.reasoners[role_name(methodology.name)]
        if methodology.name == self._last:
            return self._conclude(reasoner, inputs, task)
        if methodology.tools and self.interpreter:
            inputs["signature"] = _without_guess(reasoner.signature)
        call = reasoner(**inputs)
        summary = f"\nResult: {call.result}" if call.get("result") else ""
        step = Step(kind="methodology", text=call.working + summary).with_calls(call)
        if holds_program(step.text):
            return self._interpreted(step, task)
        return _corrected(step, task.check_working(known["problem"], step.text))

    def _conclude(self, reasoner: Role, inputs: dict[str, Any], task: Task) -> Step:
        """Write the last step. If it holds a program, the program's real output is the answer."""
        step = checked_solution(reasoner, task, **inputs).copy_with(kind="methodology")
        if typed_of(task) and step.answer:  # The user's signature may ask for the code itself.
            return step
        step = self._interpreted(step, task)
        if step.output and not step.error:
            return step.copy_with(answer=task.extract(step.output) or step.answer)
        return step

    def _interpreted(self, step: Step, task: Task) -> Step:
        """The step with its program's real output in place of the guess."""
        ran = run_programs(step.text, self.timeout, tools_at_hand(task, self.tools)) if self.interpreter else None
        return step.copy_with(**ran._asdict()) if ran else step

    def _result(self, steps: list[Step], task: Task) -> Result:
        """The conclusion's answer, or else that of the last step which has one."""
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


def _joined_by_ours(formulas: list[Methodology]) -> list[Methodology]:
    """The formulas, and then those of our methodologies whose names they have not taken."""
    ours, taken = read_methodologies(), {role_name(each.name) for each in formulas}
    if role_name(ours[-1].name) in taken:
        raise InputError(f"A methodology with a function cannot be named {ours[-1].name}, which ends the loop.")
    return formulas + [each for each in ours if role_name(each.name) not in taken]


@lru_cache(maxsize=64)
def _without_guess(signature: type[dspy.Signature]) -> type[dspy.Signature]:
    """A program's real output would replace the guess, and asking for one tempts a model to print it."""
    return signature.delete("result")


def _corrected(step: Step, check: StepCheck) -> Step:
    """A refuted step with its correction, or else with the reason, for later rounds to read. The paper has none."""
    if check.holds is not False:
        return step
    rejection = Rejection(text=step.text, reason=check.reason, by="code", calls=step.calls[:1])
    if check.carried:
        return step.copy_with(text=check.carried, rejected=[rejection.copy_with(changed_by="code", repaired=True)])
    return step.copy_with(text=f"{step.text}\nA check found a fault. {check.reason}", rejected=[rejection])


def _history(steps: Sequence[Step]) -> str:
    """The steps as later prompts show them. A new step only adds to the end, so a server's prefix cache holds."""
    parts = []
    for step in steps:
        if step.kind != "methodology":
            continue
        lines = [f"[{step.name}]", step.text]
        if step.code and (step.output or not step.error):
            lines.append(f"Output: {step.output or '(nothing)'}")
        if step.error:
            lines.append(f"Error: {step.error}")
        parts.append("\n".join(filter(None, lines)))
    return "\n\n".join(parts)


def _answer_so_far(steps: Sequence[Step], task: Task) -> str | None:
    """The answer of the last step that has one, for a loop that reached no conclusion."""
    typed = typed_of(task)
    if typed and not typed.can_agree([]):  # Its outputs are free text, for which any plan or remark would pass.
        return None
    if typed:  # A value that a step only mentions is no output.
        steps = [step for step in steps if step.code or typed.has_outputs(step.text)]
    for step in reversed(steps):
        text = (step.output or "") if step.code else step.text
        if not step.error and (answer := task.extract(text)):
            return answer
    return None
