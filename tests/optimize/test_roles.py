"""Each optimizer can improve each role: the model solves hard problems only once that role's prompt has changed."""

import dspy
import pytest

import metareason as mr
from metareason.metrics import MathTask
from metareason.programs.storage.catalog import PROGRAMS
from metareason.programs.storage.learned import predictors_of
from support.everyone import REPLIES
from support.learner import OPTIMIZERS, learner, number, problems, reflector, taught, tune, working


def weak_link(role, replies):
    """A script in which `role` spoils hard problems until it is taught, and every other role passes that on."""

    def script(name):
        def reply(call):
            n = number(call.last)
            spoilt = "SPOILT" in call.last or (name == role and n % 2 and not taught(call))
            return replies[name](n, bool(spoilt), call)

        return reply

    return learner(**{name: script(name) for name in replies})


def mark(spoilt):
    return " SPOILT" if spoilt else ""


MDTOC = {
    "planner": lambda n, bad, _: f"Objective: the sum{mark(bad)}\nConcepts:\n1. Add.{mark(bad)}",
    "sub_planner": lambda n, bad, _: f"Sub concepts:\n1. Add at once.{mark(bad)}",
    "generator": lambda n, bad, _: f"Calculation: We need a sum.{mark(bad)}\nFinished: yes",
    # An evaluator that rejects a sound step sends it to a fixer, who spoils it.
    "evaluator": lambda n, bad, _: "Correct: no\nReason: SPOILT" if bad else "Correct: yes",
    "fixer": lambda n, bad, _: f"Calculation: We need the total.{mark(bad)}",
    "solver": lambda n, bad, _: working(n, not bad),
}


def assert_improved(tuned, role):
    outcome = tuned.optimization
    assert (outcome.before.correct, outcome.after.correct, outcome.improved) == (1, 2, True)
    assert list(outcome.changes) == [role]


@pytest.mark.parametrize("role", MDTOC)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_working_role_of_mdtoc(optimizer, role):
    replies = MDTOC | ({"evaluator": lambda *_: "Correct: no\nReason: Say more."} if role == "fixer" else {})
    program = mr.MDToC(c_min=1, c_max=1, t=1, attempts=1)
    assert_improved(tune(program, optimizer, weak_link(role, replies), roles=[role]), role)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_weak_role_need_not_be_named(optimizer):
    program = mr.MDToC(c_min=1, c_max=1, t=1, attempts=1)
    effort = {"trials": 8} if optimizer == "gepa" else {}
    outcome = tune(program, optimizer, weak_link("generator", MDTOC), **effort).optimization
    assert outcome.improved and "generator" in outcome.changes


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_reviewer(optimizer):
    replies = MDTOC | {
        "planner": lambda *_: "Objective: the sum\nConcepts:\n1. Add.\n2. Guess. SPOILT",
        "reviewer": lambda n, _, call: f"Answer: {70001 if n % 2 and not taught(call) else 70000 + n}",
        "sub_planner": lambda n, bad, call: f"Sub concepts:\n1. Go on.{mark(bad)}",
    }
    program = mr.MDToC(c_min=2, c_max=2, t=1, attempts=1)
    assert_improved(tune(program, optimizer, weak_link("reviewer", replies), roles=["reviewer"]), "reviewer")


REASONERS = ["analysis", "retrieval", "coding", "validation", "reflection", "flexibility"]


def search(query):
    return ""


@pytest.mark.parametrize("role", ["selector", *REASONERS, "conclusion"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_role_of_com(optimizer, role):
    first = role if role in REASONERS else "analysis"
    replies = dict.fromkeys(REASONERS, lambda n, bad, _: f"It is a sum.{mark(bad)}") | {
        "selector": lambda n, bad, _: f"Reason: It fits.\nMethodology: {'flexibility' if bad else first}",
        "conclusion": lambda n, bad, _: working(n, not bad),
    }
    if role == "selector":
        replies["flexibility"] = lambda *_: "SPOILT"
    tuned = tune(mr.CoM(k=2, tools=[search]), optimizer, weak_link(role, replies), roles=[role])
    assert_improved(tuned, role)
    assert len(tuned.methodologies()) == 7


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_users_module_with_a_compiled_part_a_plain_predictor_and_twin_roles(optimizer):
    class Mine(dspy.Module):
        def __init__(self):
            self.draft, self.final = PROGRAMS["cot"](), PROGRAMS["cot"]()
            self.draft._compiled = True
            self.tidy = dspy.Predict("text -> answer")

        def forward(self, problem):
            self.draft(problem=problem)
            return self.tidy(text=self.final(problem=problem).answer)

    def other(call):
        return (
            f"<answer>{call.last.split('<text>')[1].split()[0]}</answer>" if "<text>" in call.last else reflector(call)
        )

    tuned = tune(Mine(), optimizer, learner(other=other), roles=["final.solver"])
    assert_improved(tuned, "final.solver")
    assert type(tuned) is Mine and len(tuned.predictors()) == 3


@pytest.mark.parametrize(
    ("optimizer", "name"),
    [
        (optimizer, name)
        for name in sorted(set(PROGRAMS) - {"mdtoc", "com"})
        for optimizer in (OPTIMIZERS if name in ("auto", "few-shot", "tot") else ["bootstrap", "gepa"])
    ],
)
def test_every_other_program(optimizer, name):
    def solver(call):
        n, shown = number(call.last), sum("Case " in message for message in call.messages)
        return working(n, n % 2 == 0 or shown > 1 or "Mind the gap" in call.prompt)

    settings = {"tot": {"depth": 1}, "cot-sc": {"samples": 2}, "workflow": {"sequence": ["Conclusion"]}}.get(name, {})
    program = PROGRAMS[name](**settings)
    task = MathTask(hints=("Add.",), opening="It is a sum.")
    examples = [each.copy(task=task).with_inputs("problem", "task") for each in problems(8)]
    helpers = {"proposer": "1. It is a sum.", "rater": REPLIES["rater"], "scorer": REPLIES["scorer"]}
    effort = {"trials": len(predictors_of(program)) + 1} if optimizer == "gepa" else {}
    outcome = tune(program, optimizer, learner(default=solver, **helpers), examples=examples, **effort).optimization
    assert (outcome.before.correct, outcome.after.correct) == (1, 2)
