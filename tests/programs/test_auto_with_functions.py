import dspy
import pytest

import metareason as mr
from metareason import cli
from metareason.programs.methodologies import parse_methodologies
from metareason.programs.methodologies.quantities import unstated_numbers
from metareason.runtime.errors import StopReason
from support.scripted import chat_server, scripted

HANDBOOK = """
## Hire charge
When: the charge for hiring a bike is asked for.
What: Add 8% and a fee.
```python
def hire_charge(days, price, member="no"):
    return round(days * price * 1.08 + (0 if member == "yes" else 5), 2)
```
"""
PROBLEM = "What is the hire charge for 2 days at $50?"
CALL, GUESS = "Call: hire_charge(2, 50)", r"It is \boxed{100}."


def solve(record="", problem=PROBLEM, scripts=None, **settings):
    lm = scripted(**{"caller": CALL, "default": GUESS, **(scripts or {})})
    with dspy.context(lm=lm):
        return mr.Auto(methodologies=parse_methodologies(HANDBOOK + record), **settings)(problem=problem), lm.engine


def test_a_clean_call_is_the_only_attempt_and_is_named():
    result, engine = solve()
    [step] = result.steps
    assert (result.answer, result.stop_reason, len(engine.calls)) == ("113", StopReason.SETTLED, 1)
    assert (step.name, step.code) == ("Hire charge", "hire_charge(days=2, price=50)")
    assert "Hire charge" in result.stopped and step.code in result.solution
    assert "'yes'" in engine.calls[0].prompt and "1.08" not in engine.calls[0].prompt


@pytest.mark.parametrize(("bad", "error"), [("hire_charge(2)", "TypeError"), ("hire_charge(2, $50)", "SyntaxError")])
def test_a_failed_call_gets_its_error_and_one_more_try(bad, error):
    result, engine = solve(scripts={"caller": [bad, CALL]})
    assert result.answer == "113" and result.steps[0].rejected[0].repaired
    assert error in engine.calls[1].last
    assert result.confidence < solve()[0].confidence


@pytest.mark.parametrize(
    ("scripts", "calls"), [({"caller": "None"}, 1), ({"caller": "hire_charge()"}, 2), ({"confirmer": "Fits: no"}, 2)]
)
def test_where_no_entry_fits_it_does_what_it_did_before(scripts, calls):
    problem = "What is 2 times 50?"
    result, engine = solve(problem=problem, scripts=scripts)
    plain_model = scripted(default=GUESS)
    with dspy.context(lm=plain_model):
        plain = mr.Auto()(problem=problem)
    assert (result.answer, result.confidence, result.votes) == (plain.answer, plain.confidence, plain.votes)
    assert {call.prompt for call in engine.calls[calls:]} == {call.prompt for call in plain_model.engine.calls}


def test_a_problem_in_other_words_is_confirmed():
    result, _ = solve(problem="I rent a bicycle for 2 days at $50. What do I pay?", scripts={"confirmer": "Fits: yes"})
    assert result.answer == "113" and result.attempts[0].signals["function_unclear"]


def test_a_copy_of_the_entrys_example_is_no_answer():
    example = "Example: The hire charge for 17 days at $33?\nCall: hire_charge(days=17, price=33)"
    assert solve(example, scripts={"caller": "hire_charge(17, 33)"})[0].answer == "100"


def test_the_record_feeds_the_confidence():
    sure = [solve(f"Record: held on {record}")[0].confidence for record in ("2 of 3", "4 of 4", "30 of 30")]
    assert sure == sorted(sure) and sure[0] < 0.7 < 0.93 < sure[2]


def test_an_unverified_function_is_only_one_vote():
    result, _ = solve("Record: held on 1 of 1")
    assert result.answer == "100" and result.votes["113"] == 1


def test_other_attempts_can_back_a_verified_function_but_never_outvote_it():
    doubted, _ = solve(min_confidence=0.9)
    assert (doubted.answer, doubted.best_guess, len(doubted.attempts)) == (None, "113", 3)
    backed, _ = solve(min_confidence=0.9, scripts={"default": r"\boxed{113}"})
    assert (backed.answer, backed.votes) == ("113", {"113": 2})


def test_it_keeps_to_a_budget():
    result, engine = solve(scripts={"caller": "hire_charge()"}, budget_calls=1)
    assert (result.answer, result.stop_reason, len(engine.calls)) == (None, StopReason.BUDGET, 1)


def test_the_prompt_does_not_grow_with_the_list():
    many = "".join(HANDBOOK.replace("harge", f"harge{number}") for number in range(40))
    _, engine = solve(many, scripts={"caller": "None"})
    assert engine.calls_of("caller")[0].prompt.count("When:") == 4


def test_a_typed_program_is_saved_and_loaded(tmp_path):
    program = mr.Auto(signature="question -> charge: float", methodologies=parse_methodologies(HANDBOOK))
    mr.save(program, tmp_path / "shop.json")
    with dspy.context(lm=scripted(caller=CALL)):
        assert mr.load(tmp_path / "shop.json")(question=PROBLEM).charge == 113.0
    assert "methodologies" not in mr.Auto().settings


def test_a_file_with_no_function_is_refused():
    with pytest.raises(mr.InputError, match="none of these has one"):
        mr.Auto(methodologies=parse_methodologies("## A\nWhen: now.\nWhat: Think."))


def test_the_report_names_the_entry_and_its_arguments(tmp_path):
    (tmp_path / "book.md").write_text(HANDBOOK)
    (tmp_path / "rows.csv").write_text(f"problem,answer\n{PROBLEM},113\n")
    run, page = str(tmp_path / "run"), tmp_path / "report.html"
    with chat_server(CALL) as server:
        model = ["--model", "m", "--api-base", server.url, "--no-cache"]
        setting = f"methodologies={tmp_path / 'book.md'}"
        assert not cli.run(["eval", str(tmp_path / "rows.csv"), *model, "--set", setting, "--out", run])
    assert not cli.run(["report", run, "--html", str(page)])
    assert "Hire charge" in page.read_text() and "hire_charge(days=2, price=50)" in page.read_text()


def test_an_argument_that_the_problem_does_not_give_is_noticed():
    problem = "Debt is $1.5 billion at 7.5%, paid quarterly, and cash is -$4,000."
    assert unstated_numbers("f(1.5e9, 0.075, 7.5, 4, -4000, 150000000)", problem) == [150000000]


INTEREST = """
## Interest
When: the interest on a loan is asked for.
What: Multiply.
```python
def interest(loan, rate):
    return loan * rate{scale}
```
Example: What is the interest on a loan of $200 at 7%?
Call: {example}
"""


@pytest.mark.parametrize(
    ("scale", "example", "rates", "given", "answer"),
    [
        (" / 100", "interest(200, 7)", "3%", 0.03, "15"),
        ("", "interest(loan=200, rate=0.07)", "3%", 3, "15"),
        ("", "interest(200, 0.07)", "3%", 0.03, "15"),
        (" / 100", "interest(200, 7)", "0.5%, down from 50%", 0.5, "2.5"),
        ("", "interest(200, 0.07)", "a rate of 0.03", 0.03, "15"),
        (" / 100", "see the handbook (page 3", "3%", 0.03, "0.15"),
    ],
)
def test_a_percentage_is_passed_as_the_entrys_examples_pass_it(scale, example, rates, given, answer):
    entries = parse_methodologies(INTEREST.format(scale=scale, example=example))
    with dspy.context(lm=scripted(caller=f"interest(500, {given})")):
        result = mr.Auto(methodologies=entries)(problem=f"What is the interest on a loan of $500 at {rates}?")
    assert result.answer == answer


@pytest.mark.parametrize(
    ("problem", "first", "calls", "answer"),
    [
        ("What is the interest on a loan of $700 at 2%?", "70000.0", 2, "14"),
        ("What is the interest on a loan of $700 at 2%? Write 7 million as 7000000.", "7000000", 2, "14"),
        ("What is the interest on a loan of $0.7 thousand at 2%?", "7000.0", 2, "14"),
        ("What is the interest on a loan of $70 million at 2%?", "70e6", 1, "1400000"),
        ("What is the interest on ten loans of $700 at 2%?", "10 * 700", 1, "140"),
        ("What is the interest on a loan of 700 cents at 2%?", "7", 1, "0.14"),
    ],
)
def test_an_amount_of_money_with_the_wrong_zeros_is_a_failed_call(problem, first, calls, answer):
    entries = parse_methodologies(INTEREST.format(scale="", example="interest(200, 0.07)"))
    lm = scripted(caller=[f"interest({first}, 0.02)", "interest(700, 0.02)"])
    with dspy.context(lm=lm):
        result = mr.Auto(methodologies=entries)(problem=problem)
    assert (result.answer, len(lm.engine.calls)) == (answer, calls)
