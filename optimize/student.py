"""What DSPy's optimizers are given in place of the user's program.

They may copy it, reset it and set its models as they like. It shows them only the roles that are to be tuned, and
only the calls that are worth learning from.
"""

from collections.abc import Sequence
from typing import Any

import dspy

from metareason.optimize.candidates import Candidate
from metareason.optimize.replies import exemplary, most_telling
from metareason.optimize.trials import Trials


class Lessons:
    """The problems of a search, and how they are run. Copies of a student share it."""

    def __init__(self, trials: Trials, teacher: dspy.BaseLM | None, *, for_feedback: bool) -> None:
        # A copy, since SIMBA writes into its teacher's settings.
        self.trials, self.teacher, self.for_feedback = trials, teacher and teacher.copy(), for_feedback
        self._examples: dict[str, dspy.Example] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Lessons":
        return self

    def pose(self, examples: Sequence[dspy.Example]) -> list[dspy.Example]:
        """The examples as optimizers see them: without the passages and solutions that would swell their prompts."""
        self._examples |= {example.problem: example for example in examples}
        return [dspy.Example(problem=each.problem, answer=each.answer).with_inputs("problem") for each in examples]

    def take(self, roles: dict[str, dspy.Predict], problem: str) -> dspy.Prediction:
        """Run the program with these roles' prompts, and put the calls to learn from in DSPy's trace."""
        lm = next(iter(roles.values())).lm or dspy.settings.lm
        teacher = self.teacher if lm is self.teacher else None
        with dspy.context(lm=lm):
            run = self.trials.run(self.trials.candidates.fit(roles), self._examples[problem], teacher)
        choose = exemplary if run.right and not self.for_feedback else most_telling
        trace = []
        for name, role in roles.items():
            for reply in choose(run.replies[name]):
                outputs = dspy.Prediction(**reply.outputs)
                outputs._reply = reply
                trace.append((role, dict(reply.inputs), outputs))
        if dspy.settings.trace is not None:
            dspy.settings.trace.extend(trace)
        result = dspy.Prediction(answer=run.answer)
        result._right = run.right
        return result


# SIMBA shows this class's source to its reflection model, so it stays short.
class Student(dspy.Module):
    """Solves a problem by calling each of its roles, perhaps many times and in several branches."""

    def __init__(self, lessons: Lessons) -> None:
        super().__init__()
        self.lessons = lessons
        self.roles = {name: _stand_in(name, role) for name, role in lessons.trials.candidates.roles.items()}

    def forward(self, problem: str) -> dspy.Prediction:
        return self.lessons.take(self.roles, problem)

    def named_parameters(self) -> list[tuple[str, dspy.Predict]]:
        return list(self.roles.items())


def learned(student: Student) -> Candidate:
    """The candidate that a compiled student stands for."""
    return student.lessons.trials.candidates.fit(student.roles)


def metric(gold: Any, pred: Any, trace: Any = None, pred_name: str | None = None, pred_trace: Any = None) -> Any:
    """A student's score, and when GEPA names a role, the feedback on that role's reply."""
    score = float(getattr(pred, "_right", False))
    return dspy.Prediction(score=score, feedback=pred_trace[0][2]._reply.feedback) if pred_name else score


def _stand_in(name: str, role: dspy.Predict) -> dspy.Predict:
    # GEPA tells roles apart by their signatures, and two may have the same one.
    predictor = dspy.Predict(role.signature.with_updated_fields(next(iter(role.signature.fields)), role=name))
    predictor.demos = list(role.demos)
    return predictor
