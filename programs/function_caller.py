"""An attempt in which the model chooses a methodology and supplies the arguments, and the sandbox calculates."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace

import dspy

from metareason.metrics import Task
from metareason.programs.core.attempts import Attempt, make_attempt
from metareason.programs.core.role import Role
from metareason.programs.core.steps import Rejection, Step, announce, failure, new_step
from metareason.programs.methodologies import EntryCall, EntryIndex, Methodology, find_call, run_call
from metareason.programs.methodologies.arguments import in_forms_of_examples, miscopied_amount
from metareason.programs.methodologies.functions import parse
from metareason.programs.methodologies.quantities import unstated_numbers
from metareason.programs.methodologies.retrieval import Keywords, stems_of
from metareason.runtime.errors import BranchError, InputError
from metareason.runtime.sandbox import can_run_code
from metareason.runtime.scope import within
from metareason.signatures import CallFunction, ConfirmFit

FUNCTION = "function"
VERIFIED = "function_verified"
FUNCTION_ODDS = {
    FUNCTION: 0.5,
    VERIFIED: 0.0,
    "function_risk": -6.0,
    "function_unclear": -0.7,
    "function_ungrounded": -0.7,
    "function_retried": -0.7,
}
"""What each signal of a call adds to the log-odds of one vote, until they are calibrated.

They are set, not fitted, so that a clean call is about as sure as its function's record. The signals are whether a
function was called, whether it is verified, the chance of failure by its record, whether the problem lacks the entry's
keywords, whether an argument is not in the problem, and whether the first call failed.
"""

_RISK_WITHOUT_RECORD = 0.2  # Someone wrote the function, so the risk is mostly in the call.
_MOST_SHOWN = 4
_NEAR_ENOUGH = 0.95  # Of the nearest entry's similarity.
_CALL_TOKENS = 500
_VERDICT_TOKENS = 12


class FunctionCaller(dspy.Module):
    """Shows the model the few entries that are nearest to a problem, and runs the call that it writes.

    A failed call gets its error and one more try. Models seldom decline a function, so where the problem lacks the
    chosen entry's keywords, a second role is asked whether it fits.
    """

    def __init__(self) -> None:
        super().__init__()
        self.caller = Role("caller", CallFunction, group="solver", tries=1, reply_tokens=_CALL_TOKENS)
        self.confirmer = Role("confirmer", ConfirmFit, group="solver", tries=2, reply_tokens=_VERDICT_TOKENS)
        self.use(())

    def use(self, entries: Sequence[Methodology]) -> None:
        """Replace the entries. Those with no function are kept, but never shown."""
        with_function = [entry for entry in entries if entry.function]
        for names in ([entry.name for entry in with_function], [entry.definition.name for entry in with_function]):
            if len(set(names)) < len(names):
                raise InputError(f"Two methodologies have the name {max(names, key=names.count)}.")
        self.entries = tuple(entries)
        self._index, self._keywords = EntryIndex(with_function), Keywords(with_function)

    def forward(self, problem: str, task: Task) -> dspy.Prediction:
        """A prediction whose `attempt` has no answer if no entry fits, or if both calls failed."""
        stems = stems_of(problem)

        def is_clear(entry: Methodology) -> bool:
            return self._keywords.clearly_fits(entry, stems)

        return dspy.Prediction(attempt=self.attempt(problem, task, self._shown(problem, is_clear), is_clear))

    def attempt(
        self, problem: str, task: Task, shown: Sequence[Methodology], is_clear: Callable[[Methodology], bool]
    ) -> Attempt:
        """An attempt with these entries to choose from. `is_clear` says which of them need no confirming."""
        with within(preferred_temperature=0):
            attempt = make_attempt(FUNCTION, lambda: [self._step(problem, task, shown, is_clear)], task)
        if attempt.answer is None:
            return attempt
        step = attempt.steps[-1]
        entry = next(each for each in shown if each.name == step.name)
        signals = {
            FUNCTION: 1,
            VERIFIED: entry.record is None or entry.record.is_verified,
            "function_risk": entry.record.risk if entry.record else _RISK_WITHOUT_RECORD,
            "function_unclear": not is_clear(entry),
            "function_ungrounded": bool(unstated_numbers(step.code or "", problem)),
            "function_retried": bool(step.rejected),
        }
        return replace(attempt, signals=attempt.signals | {name: float(on) for name, on in signals.items() if on})

    def _shown(self, problem: str, is_clear: Callable[[Methodology], bool]) -> list[Methodology]:
        """The nearest entries. Where one with examples clearly fits, only the very nearest are shown beside it."""
        matches = self._index.nearest(problem, _MOST_SHOWN)
        is_known = any(each.entry.examples and is_clear(each.entry) for each in matches)
        least = _NEAR_ENOUGH * matches[0].similarity if is_known else 0
        return [each.entry for each in matches if each.similarity >= least or is_clear(each.entry)]

    def _step(
        self, problem: str, task: Task, shown: Sequence[Methodology], is_clear: Callable[[Methodology], bool]
    ) -> Step:
        """A finished node that names the entry and its call, or else a step that says why there is none."""
        if not can_run_code():
            return new_step("thought", "No methodology was used, since this system cannot run code.")
        try:
            step = self._call(problem, task, shown)
            if step.error:
                step = _after(step, self._call(problem, task, shown, failed_call=f"{step.code}\n{step.error}"))
            entry = next((each for each in shown if each.name == step.name), None)
            if entry and step.answer and not is_clear(entry):
                verdict = self.confirmer(formula=f"{entry.name}. When: {entry.when}", problem=problem)
                if not verdict.fits:
                    return new_step("thought", f"The methodology {entry.name} does not fit.", *step.calls, verdict)
                step = step.with_calls(verdict)
        except BranchError as error:
            return failure(error)
        return announce(step)

    def _call(self, problem: str, task: Task, shown: Sequence[Methodology], failed_call: str = "") -> Step:
        listings = [_listing(entry, is_named=len(shown) > 1) for entry in shown]
        reply = self.caller(functions="\n\n".join(listings), problem=problem, failed_call=failed_call)
        try:
            call = find_call(reply.call, shown)
        except SyntaxError as fault:
            unread = Step(kind="thought", text="", code=reply.call, error=f"SyntaxError: {fault.msg}")
            return unread.with_calls(reply)
        if call is None or _copies_example(call, problem):
            return Step(kind="thought", text="No methodology fits.").with_calls(reply)
        call = in_forms_of_examples(call, problem)
        if slip := miscopied_amount(call, problem):
            return Step(kind="thought", name=call.entry.name, text="", code=call.code, error=slip).with_calls(reply)
        output, error = run_call(call, self.entries)
        step = Step(kind="thought", name=call.entry.name, text="", code=call.code, error=error).with_calls(reply)
        if error:
            return step
        answer = task.extract(rf"\boxed{{{output}}}")
        if answer is None or task.is_blank(answer) or task.violation(answer):
            return step.copy_with(output=output, error=f"It returned {output[:80]}, which is not what is asked for.")
        text = f"{call.entry.what}\n{call.code} = {output}\nThe answer is {answer}."
        return step.copy_with(kind="solution", text=text, output=output, answer=answer)


def _after(failed: Step, retried: Step) -> Step:
    """The second try, with the first as its rejected working."""
    first = Rejection(text=failed.code or "", reason=failed.error or "", by="code", calls=failed.calls)
    return retried.copy_with(rejected=[first.copy_with(changed_by="model", repaired=retried.answer is not None)])


def _copies_example(call: EntryCall, problem: str) -> bool:
    """Whether a call has the numbers of the entry's example, as a model writes where the problem has none that fit."""
    is_copy = any(call.code == example.call for example in call.entry.examples)
    return is_copy and bool(unstated_numbers(call.code, problem))


def _listing(entry: Methodology, is_named: bool) -> str:
    """An entry as the caller sees it. The function's body is left out, since it is long and invites calculating."""
    lines = [f"# {entry.name}"] if is_named else []  # It may be all that tells two entries apart.
    lines += [entry.header, f"When: {entry.when}", f"What: {entry.what}"]
    if entry.units:
        lines.append(f"Units: {entry.units}")
    if about := ast.get_docstring(entry.definition):
        lines.append(about)
    if words := _known_words(entry):
        lines.append(f"It knows the values {', '.join(map(repr, words))}.")
    lines += [f"Example: {example.call}" for example in entry.examples if example.call][:1]
    return "\n".join(lines)


def _known_words(entry: Methodology) -> list[str]:
    """The texts that a function compares its arguments with, or looks them up by."""
    places: list[ast.AST] = []
    for node in ast.walk(parse(entry.function)):
        if isinstance(node, ast.Compare | ast.MatchValue):
            places.append(node)
        elif isinstance(node, ast.Dict):
            places += filter(None, node.keys)
    constants = (node.value for place in places for node in ast.walk(place) if isinstance(node, ast.Constant))
    return list(dict.fromkeys(each for each in constants if isinstance(each, str)))
