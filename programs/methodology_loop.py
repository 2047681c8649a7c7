"""The methodology-reasoning iterations of Chain of Methodologies (section 2.3 of the paper)."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Unpack

import dspy
from pydantic import BeforeValidator, Field

from metareason.metrics import Task
from metareason.metrics.steps import check_step
from metareason.programs.core.interpreter import Toolbox, Tools, describe_tools, holds_program, run_programs
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose, why_unanswered
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import MOST_REPAIRS, answer_of, repaired_reply
from metareason.programs.core.steps import Rejection, Step, note, record
from metareason.programs.methodologies import PYTHON, Methodology, read_methodologies, role_name
from metareason.runtime.errors import BranchError, InputError, LimitReachedError
from metareason.runtime.sandbox import can_run_code
from metareason.signatures import Conclude, Reason, Select, WriteProgram

Names = Annotated[
    list[str], BeforeValidator(lambda v: [n.strip() for n in v.split(",") if n] if isinstance(v, str) else v)
]

_MOST_RUNS = 2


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
        faithful: Switch off all that is ours: repairing arithmetic, and moving on a selector that repeats itself.

    Example:
        >>> MethodologyLoop(k=4)(problem="What is the 20th Fibonacci number?").answer
    """

    @configured
    def __init__(
        self,
        methodologies: Path | list[Methodology] | None = None,
        k: Count = 8,
        *,
        tools: Tools | Sequence[Callable[..., Any]] | None = None,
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
        self._tools = Toolbox(tools)
        menu = "\n".join([Select.instructions, *(f"{each.name}: {each.when}" for each in self._defined)])
        self.selector = Role("selector", Select.with_instructions(menu), tries=2)
        self.reasoners = {}
        for name, each in known.items():
            signature = Conclude if each.name == self._last else WriteProgram if each.tools else Reason
            # At a low temperature a step that ran on would do so again, and the next round can do without it.
            self.reasoners[name] = Role(
                name, signature.with_instructions(each.what), group="reasoner", retry_cut_off=signature is Conclude
            )

    @metered
    def forward(self, problem: str, task: Task | None = None, plan: str = "") -> dspy.Prediction:
        problem, task = pose(problem, task)
        problem = f"{problem}\n\nPlan: {plan}" if plan else problem
        tools = {**task.tools(), **self._tools.functions}
        steps: list[Step] = []
        for number in range(1, self.k + 1):
            offered = self._offered(number, steps, tools)
            if not offered:
                break
            chosen = offered[0]
            try:
                chosen, choice = self._select(problem, steps, offered)
                steps.append(self._reason(problem, task, steps, chosen, choice, tools))
            except LimitReachedError:
                break
            except BranchError as error:
                steps.append(record("failure", str(error), name=chosen.name))
            if chosen.name == self._last:
                break

        taken = [step for step in steps if step.kind == "methodology"]
        concluded = bool(taken) and taken[-1].name == self._last
        answer = taken[-1].answer if concluded and taken[-1].answer else _answer_so_far(taken, task)
        for step in steps:
            step.credit([answer])
        rounds = f"{len(steps)} round{'s' * (len(steps) != 1)}"
        stopped = "concluded" if concluded and len(steps) < self.k else f"ended after {rounds}"
        return dspy.Prediction(
            answer=answer,
            solution=_history(steps),
            votes={answer: 1} if answer else {},
            steps=steps,
            stopped=stopped if answer else why_unanswered(steps),
        )

    def apply(self, name: str, problem: str, task: Task) -> dspy.Prediction:
        """One step by the named methodology, with no selector. There is none if its tools are not at hand."""
        tools = {**task.tools(), **self._tools.functions}
        steps: list[Step] = []
        for methodology in (each for each in self._usable(tools) if each.name == name):
            try:
                steps.append(self._reason(problem, task, [], methodology, None, tools))
            except BranchError as error:
                steps.append(record("failure", str(error), name=name))
        answer = _answer_so_far([step for step in steps if step.kind == "methodology"], task)
        for step in steps:
            step.credit([answer])
        return dspy.Prediction(answer=answer, solution=_history(steps), steps=steps)

    def _usable(self, tools: Tools) -> list[Methodology]:
        at_hand = {PYTHON, *tools} if not self.interpreter or can_run_code() else set()
        return [each for each in self._defined if set(each.tools) <= at_hand]

    def _offered(self, number: int, steps: Sequence[Step], tools: Tools) -> list[Methodology]:
        """The methodologies that round `number` may use."""
        usable = self._usable(tools)
        last = [each for each in usable if each.name == self._last]
        if number == self.k and last:
            return last
        return [each for each in usable if number > 1 or each.name != self._last] or last

    def _select(
        self, problem: str, steps: Sequence[Step], offered: list[Methodology]
    ) -> tuple[Methodology, dspy.Prediction | None]:
        """Equation 1. Returns the methodology, and the selector's reply if there was one."""
        if len(offered) == 1:
            return offered[0], None
        used = [step.name for step in steps]
        try:
            choice = self.selector(problem=problem, steps_so_far=_history(steps), options=[m.name for m in offered])
        except LimitReachedError:
            raise
        except BranchError as error:
            record("failure", str(error))
            return offered[-1] if steps else offered[0], None
        chosen = next(each for each in offered if each.name == choice.methodology)
        if not self.faithful and used.count(chosen.name) >= (_MOST_RUNS if chosen.tools else 1):
            note(choice).faults.append(f"It went in circles: it chose {chosen.name} again after {', '.join(used)}.")
            # A program is worth one try before the end.
            ran = any(step.code for step in steps)
            chosen = next((each for each in offered if each.tools and not ran and each.name not in used), offered[-1])
        return chosen, choice

    def _reason(
        self,
        problem: str,
        task: Task,
        steps: Sequence[Step],
        methodology: Methodology,
        choice: dspy.Prediction | None,
        tools: Tools,
    ) -> Step:
        """Equation 2, then the interpreter."""
        reasoner = self.reasoners[role_name(methodology.name)]
        shown = {name: tool for name, tool in tools.items() if methodology.tools or name in methodology.what}
        inputs = {
            "methodologies": self.selector.signature.instructions,
            "problem": problem,
            "steps_so_far": _history(steps),
            "tools": describe_tools(shown),
        }
        details: dict[str, Any] = {"name": methodology.name, "reason": choice.reason if choice else ""}
        if choice and choice.methodology != methodology.name:
            details["reason"] = f"The selector chose {choice.methodology} again, and was moved on."
        if methodology.name == self._last:
            reply, details["rejected"] = repaired_reply(reasoner, 0 if self.faithful else MOST_REPAIRS, **inputs)
            details["answer"] = answer_of(reply, task)
        else:
            reply = reasoner(**inputs)
        text = reply.working + (f"\nResult: {reply.result}" if reply.get("result") else "")
        coded = holds_program(text)
        if coded and self.interpreter and can_run_code():
            text, ran = run_programs(text, self.timeout, tools)
            details |= ran
            if ran["error"]:
                note(reply).faults.append(f"The program failed: {ran['error']}")
            elif "answer" in details and ran["output"]:
                details["answer"] = task.extract(ran["output"])
        elif not (coded or self.faithful or "answer" in details) and (check := check_step(text)).repaired:
            note(reply).faults.append(check.reason)
            details["rejected"] = [Rejection(text=text, reason=check.reason, by="code", repaired=True)]
            text = check.repaired
        return record("methodology", text, reply, *([choice] if choice else []), **details)

    def methodologies(self) -> list[Methodology]:
        """The methodologies as they now stand, with whatever an optimizer rewrote.

        Raises `InputError` if the selector's instruction has lost the `Name: when` line of one.
        """
        current = []
        for each in self._defined:
            line = rf"(?im)^[\s\d.*#-]*{re.escape(each.name)}[ *]*:[ *]*(\S.*)"
            if not (when := re.search(line, self.selector.signature.instructions)):
                raise InputError(f'The selector\'s instruction has no line "{each.name}: ...".')
            what = self.reasoners[role_name(each.name)].signature.instructions
            current.append(each.model_copy(update={"when": when[1].strip(), "what": what}))
        return current

    @property
    def tools(self) -> Tools:
        """The user's own functions, by name."""
        return self._tools.functions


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
