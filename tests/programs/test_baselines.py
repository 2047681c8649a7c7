import csv
import re

import dspy
import pytest

import metareason as mr
from metareason.data import load
from metareason.metrics import ChoiceTask, Game24Task, MathTask, TextTask, check_arithmetic
from metareason.programs.baselines import (
    CoTHints,
    FewShot,
    GraphOfThoughts,
    MCoT,
    PartialSolution,
    TreeOfThoughts,
    Workflow,
    ZeroShot,
)
from metareason.programs.baselines.few_shot import choose_examples
from metareason.programs.baselines.worked_examples import WORKED_EXAMPLES
from metareason.programs.storage.catalog import PROGRAMS
from support import shared
from support.scripted import CutOff, scripted

PROBLEM = "What is six times seven?"
SOLVED = "6 * 7 = 42. The answer is: 42"
ANNOTATED = MathTask(hints=("Multiplication is repeated addition.", "Start from 6 * 6."), opening="First, 6 * 6 = 36.")
CHOICE = ChoiceTask(labels=("A", "B"), choices=("iron", "wood"))
UNAIDED = ["zero-shot", "few-shot", "tot", "got", "mcot", "workflow"]
HELPED = ["cot-hints", "partial-solution"]


def solve(program, lm, problem=PROBLEM, task=None):
    with dspy.context(lm=lm):
        return program(problem=problem, task=task)


def agreeable(answer):
    return scripted(
        default=f"The answer is: {answer}",
        proposer="1. Think.\n2. Think again.",
        rater="Rating: likely",
        scorer="Score: 4",
        coding="```python\nprint(1)\n```",
        retrieval="```python\nprint(search('capital'))\n```",
    )


def nodes(result, kind):
    return [step for root in result.steps for step in root.walk() if step.kind == kind]


@pytest.mark.parametrize("name", UNAIDED)
@pytest.mark.parametrize(
    ("task", "answer"),
    [
        (None, "42"),
        (CHOICE, "B"),
        (TextTask(passages=("Oslo is a capital.",)), "Oslo"),
        (Game24Task(numbers=(1, 2, 3, 4)), "1 * 2 * 3 * 4"),
    ],
)
def test_every_task_gets_one_answer_and_a_count_of_its_calls(name, task, answer):
    lm = agreeable(answer)
    result = solve(PROGRAMS[name](), lm, task=task)
    assert (result.answer, result.votes) == (answer, {answer: 1})
    assert result.usage.calls == len(lm.engine.calls)


@pytest.mark.parametrize("name", UNAIDED)
def test_only_the_helped_baselines_see_annotations(name):
    lm = agreeable("42")
    solve(PROGRAMS[name](), lm, task=ANNOTATED)
    assert not [c for c in lm.engine.calls for text in (*ANNOTATED.hints, ANNOTATED.opening) if text in c.prompt]


@pytest.mark.parametrize("name", UNAIDED + HELPED)
def test_a_model_that_is_always_cut_off_gives_no_answer_and_the_reason(name):
    result = solve(PROGRAMS[name](), scripted(default=CutOff("The answer is: 4")), task=ANNOTATED)
    assert result.answer is None
    assert "cut off" in result.stopped


@pytest.mark.parametrize("name", ["tot", "got", "workflow"])
def test_a_budget_is_kept(name):
    lm = agreeable("42")
    result = solve(PROGRAMS[name](budget_calls=2), lm)
    assert len(lm.engine.calls) == 2
    assert "limit on calls" in result.stopped


@pytest.mark.parametrize(
    "program",
    [
        *(PROGRAMS[name]() for name in UNAIDED + HELPED),
        FewShot(1, [{"problem": "What is 2 + 2?", "answer": 4}]),
        Workflow("Analysis, Reflection, Conclusion"),
    ],
    ids=lambda program: type(program).__name__,
)
def test_a_saved_baseline_sends_the_same_prompts(program, tmp_path):
    mr.save(program, tmp_path / "p.json")
    before, after = agreeable("42"), agreeable("42")
    solve(program, before, task=ANNOTATED)
    solve(mr.load(tmp_path / "p.json"), after, task=ANNOTATED)
    assert sorted(call.prompt for call in before.engine.calls) == sorted(call.prompt for call in after.engine.calls)


def test_zero_shot_asks_once_with_the_problem_alone():
    lm = scripted(default=SOLVED)
    solve(ZeroShot(), lm)
    assert [call.messages for call in lm.engine.calls] == [[f"{PROBLEM}\n\nPut the final answer in \\boxed{{}}."]]


def test_mcot_is_not_told_to_write_programs():
    lm = scripted(default=SOLVED)
    solve(MCoT(), lm)
    assert "Validation" in lm.engine.calls[0].prompt and "program" not in lm.engine.calls[0].prompt


def test_mcot_shows_the_methodologies_in_one_call_and_runs_no_code(tmp_path):
    (tmp_path / "m.md").write_text("## Guessing\nWhen: always.\nWhat: Pick a round number.\n")
    lm = scripted(default="```python\nprint(5)\n```\nThe answer is: 42")
    assert solve(MCoT(tmp_path / "m.md"), lm).answer == "42"
    (call,) = lm.engine.calls
    assert all(text in call.prompt for text in ("Guessing", "always.", "Pick a round number."))


@pytest.mark.parametrize(
    ("kind", "shown", "hidden"),
    [(CoTHints, ANNOTATED.hints, [ANNOTATED.opening]), (PartialSolution, [ANNOTATED.opening], ANNOTATED.hints)],
)
def test_a_helped_baseline_gets_its_own_help_and_says_so(kind, shown, hidden):
    lm = scripted(default=SOLVED)
    result = solve(kind(), lm, task=ANNOTATED)
    (call,) = lm.engine.calls
    assert result.answer == "42"
    assert result.steps[0].name.startswith("given")
    assert all(text in call.last and text in result.steps[0].text for text in shown)
    assert not any(text in call.prompt for text in hidden)


@pytest.mark.parametrize("name", HELPED)
@pytest.mark.parametrize("task", [None, MathTask(), CHOICE])
def test_a_helped_baseline_refuses_a_problem_without_annotations(name, task):
    lm = scripted(default=SOLVED)
    with pytest.raises(mr.InputError, match=f"{name} is given .* has none"):
        solve(PROGRAMS[name](), lm, task=task)
    assert not lm.engine.calls


@pytest.mark.parametrize("name", HELPED)
def test_the_helped_baselines_take_every_champ_problem(name):
    program, lm = PROGRAMS[name](), scripted(default=SOLVED)
    assert [solve(program, lm, each.problem, each.task).answer for each in load("champ")] == ["42"] * 270


def asked_before(lm):
    return lm.engine.calls[-1].messages[:-1:2]


@pytest.mark.parametrize("kind", WORKED_EXAMPLES)
def test_few_shot_shows_five_examples_of_the_kind_and_never_the_problem_itself(kind):
    lm = scripted(default=SOLVED)
    own, *others = WORKED_EXAMPLES[kind]
    solve(FewShot(), lm, own["problem"].upper().replace(" ", "  "), own["task"])
    assert all(a.startswith(b["problem"]) for a, b in zip(asked_before(lm), others, strict=True))


def test_few_shot_leaves_the_problem_out_of_given_examples_and_learned_ones():
    sample, lm = load("sample"), scripted(default=SOLVED)
    program = FewShot(shots=2, examples=sample)
    program.solver.demos = [dspy.Example(problem=each.problem, working="Known.", answer="1") for each in sample[:9:8]]
    solve(program, lm, sample[0].problem)
    assert asked_before(lm) == [sample[index].problem for index in (1, 2, 8)]
    assert sample[1].solution in lm.engine.calls[0].messages[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shots": 7}, "cannot show 7 examples: 6 are built in"),
        ({"examples": []}, "cannot show 5 examples: 0 are given"),
        ({"shots": 2, "examples": [{"problem": "Why?", "answer": "1"}] * 2}, "cannot show 2 examples: 1 are given"),
        ({"examples": [{"problem": "Why?"}]}, "needs a problem and an answer"),
        ({"examples": [{"problem": "1 2 3 4", "answer": "24", "task": Game24Task(numbers=(1, 2, 3, 4))}]}, "breaks"),
    ],
)
def test_few_shot_refuses_examples_that_cannot_be_shown(settings, message):
    with pytest.raises(mr.InputError, match=message):
        FewShot(**settings)


def test_examples_are_chosen_from_answered_problems_outside_the_test_set():
    sample = load("sample")
    puzzle = dspy.Example(problem="1 2 3 4", answer="24", task=Game24Task(numbers=(1, 2, 3, 4)))
    chosen = choose_examples([*sample[:12], sample[20].copy(answer=None), puzzle], sample[:10])
    assert {each.id for each in chosen} == {sample[10].id, sample[11].id}


def test_the_built_in_examples_keep_their_rules_and_their_arithmetic_holds():
    for each in WORKED_EXAMPLES["math"]:
        claims = check_arithmetic(each["solution"])
        assert claims and all(claim.holds for claim in claims), each
    for each in WORKED_EXAMPLES["game24"]:
        assert each["task"].proves(each["answer"]) and each["task"].check_step(each["solution"]).holds, each


def test_no_built_in_puzzle_is_a_test_puzzle():
    with shared("data/game24/24.csv").open() as file:
        tested = {row["Puzzles"] for row in csv.DictReader(file) if 900 < int(row["Rank"]) <= 1000}
    assert len(tested) == 100
    assert not tested & {" ".join(map(str, each["task"].numbers)) for each in WORKED_EXAMPLES["game24"]}


def path(call):
    """The last thought in a prompt. Each is named for its path, such as <ab>."""
    return "".join(re.findall(r"<(\w+)>", call.last)[-1:])


def three_ways(call):
    return "\n".join(f"{number}. Try <{path(call)}{letter}>" for number, letter in enumerate("abc", 1))


def test_tot_keeps_a_beam_of_the_best_rated_and_finishes_only_the_best():
    def rate(call):
        return f"Rating: {'sure' if path(call) in ('cc', 'ccb') else 'impossible' if 'a' in path(call) else 'likely'}"

    lm = scripted(proposer=three_ways, rater=rate, solver=SOLVED)
    result = solve(TreeOfThoughts(), lm)
    expanded = {path(call) for call in lm.engine.calls_of("proposer")}
    assert expanded == {"", "a", "b", "c", "cc", "bb", "bc", "cb", "ba"}
    assert len(lm.engine.calls_of("rater")) == len(nodes(result, "thought")) == 3 + 9 + 15
    assert [path(call) for call in lm.engine.calls_of("solver")] == ["ccb"]
    assert result.solution.startswith("Try <c>\nTry <cc>\nTry <ccb>\n")


def test_tot_stops_when_its_best_thought_states_an_answer():
    proposals = "1. The answer is 41.\n2. The answer is 42.\n3. Think more."
    lm = scripted(proposer=proposals, rater=lambda call: "Rating: sure" if "42" in call.last else "Rating: likely")
    result = solve(TreeOfThoughts(ratings=2), lm)
    assert (result.answer, result.usage.calls) == ("42", 1 + 3 * 2)


def test_tot_does_not_pick_among_its_states_by_checking_them():
    proposals = "1. The answer is: 1 * 2 * 3 * 4\n2. The answer is: 1 + 2 + 3 + 4"
    lm = scripted(proposer=proposals, rater=lambda call: "sure" if "1 + 2" in call.last else "likely")
    assert solve(TreeOfThoughts(), lm, task=Game24Task(numbers=(1, 2, 3, 4))).answer == "1 + 2 + 3 + 4"


def test_tot_survives_an_unreadable_rater_and_a_solver_that_fails_on_the_best_state():
    lm = scripted(proposer=three_ways, rater="Hm.", solver=lambda call: CutOff("So") if path(call) == "a" else SOLVED)
    result = solve(TreeOfThoughts(depth=1), lm)
    assert result.solution.startswith("Try <b>")
    assert [step.reason for step in nodes(result, "thought")] == ["unrated"] * 3


def graph(scores):
    def score(call):
        return f"Reason: flaw {path(call)}\nScore: {scores[int(path(call))]}"

    said = [f"Solution <{number}>. The answer is: {number}" for number in range(7)]
    return scripted(generator=said[:5], aggregator=said[5], refiner=said[6], scorer=score)


def test_got_aggregates_the_best_and_refines_the_best_of_all():
    lm = graph([1, 4, 2, 3, 3, 5, 5])
    result = solve(GraphOfThoughts(), lm)
    (merge,), (refine,) = lm.engine.calls_of("aggregator"), lm.engine.calls_of("refiner")
    assert sorted(re.findall(r"<(\d)>", merge.last)) == ["1", "3", "4"]
    assert path(refine) == "5" and "flaw 5" in refine.last
    assert (result.answer, result.usage.calls) == ("6", 14)
    assert [step.name for step in nodes(result, "thought")] == ["generate"] * 5 + ["aggregate", "refine"]


def test_got_keeps_a_solution_that_later_steps_made_worse():
    assert solve(GraphOfThoughts(), graph([1, 4, 2, 3, 3, 2, 3])).answer == "1"


@pytest.mark.parametrize(
    ("task", "sequence"),
    [
        (None, ["Analysis", "Coding", "Validation", "Conclusion"]),
        (TextTask(passages=("Oslo is a capital.",)), ["Analysis", "Retrieval", "Conclusion"]),
        (CHOICE, ["Analysis", "Conclusion"]),
    ],
)
def test_workflow_follows_the_papers_sequence_with_no_selector(task, sequence):
    lm = agreeable("B")
    result = solve(Workflow(), lm, task=task)
    assert [step.name for step in result.steps] == sequence
    assert [call.role for call in lm.engine.calls] == [name.lower() for name in sequence]


def test_workflow_runs_code_and_goes_on_after_a_failed_step():
    lm = scripted(analysis=CutOff("So"), coding="```python\nprint(6 * 7)\n```\nResult: 41")
    result = solve(Workflow("analysis, coding"), lm)
    assert ([step.kind for step in result.steps], result.answer) == (["failure", "methodology"], "42")


@pytest.mark.parametrize(
    ("sequence", "message"),
    [("Analysis, Luck", "no methodology 'Luck'"), ("Conclusion, Coding", "only come last"), ("", "sequence cannot")],
)
def test_workflow_refuses_a_sequence_that_it_cannot_follow(sequence, message):
    with pytest.raises(mr.InputError, match=message):
        Workflow(sequence)
