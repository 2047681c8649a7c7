import json
import random
import re
from types import SimpleNamespace

import dspy
import pytest

import metareason as mr
from metareason import cli
from metareason.cli import model_options
from metareason.data.examples import example
from metareason.metrics import MathTask
from metareason.optimize.methodologies import can_learn_methodologies, learn_methodologies, methodologies_text
from metareason.optimize.methodologies.calculating import values_of
from metareason.optimize.methodologies.cases import Cases
from metareason.optimize.methodologies.conventions import Convention
from metareason.optimize.methodologies.edits import mended
from metareason.optimize.methodologies.proposals import read_proposal
from metareason.programs.methodologies import parse_methodologies
from support import training
from support.scripted import scripted

# For each kind: its question, its true answer, and the body that the model writes for it.
KINDS = {
    "operating_margin": ("Income is {} and revenue {}. Find the operating margin.", lambda a, b: 100 * a / b, "a / b"),
    "current_ratio": ("With assets {} and debts {}, what is the current ratio?", lambda a, b: a / b, "a / b"),
    "crate_count": ("Pack {} jars, {} per crate. Give the crate count.", lambda a, b: -(-a // b), "a / b"),
    "option_price": ("Spot {}, strike {}: option price, please.", lambda a, b: a**0.7 + b**0.3, "a - b"),
}


def rows(kinds=KINDS, each=8):
    draw, made = random.Random(1), []
    for number in range(each):
        for name in kinds:
            question, answer, _ = KINDS[name]
            a, b = draw.randint(5000, 9000), draw.randint(13, 47)
            made.append(example(f"{name}-{number}", question.format(a, b), str(round(answer(a, b), 2))))
    return made


def asked(call):
    """The kind and the numbers of the problem that a prompt is about."""
    problem = re.split(r"(?m)^Problem: ", call.last)[-1].partition("\n")[0]
    name = next(name for name in KINDS if name.replace("_", " ") in problem)
    return name, ", ".join(re.findall(r"\d+", problem))


def write(call, bodies=None):
    name, numbers = asked(call)
    body = (bodies or {}).get(name, KINDS[name][2])
    return f"```python\ndef calculate_{name}(a, b):\n    return {body}\n\nprint(calculate_{name}({numbers}))\n```"


def describe(call):
    words = asked(call)[0].replace("_", " ")
    return f"Name: {words.capitalize()}\nWhen: the {words} is asked for.\nWhat: Divide.\nUnits: any"


def model(**scripts):
    roles = {"function_writer": write, "describer": describe, "caller": lambda call: "{}({})".format(*asked(call))}
    return scripted(**{**roles, "confirmer": "Fits: yes", **scripts})


def learn(train, lm, program=None, **options):
    learned = training.learn(learn_methodologies, program or mr.Auto(), lm, train, **{"concurrency": 4, **options})
    candidate = learned.candidates.get("methodologies")
    entries = {each.name: each for each in candidate.methodologies()} if candidate else {}
    return SimpleNamespace(program=candidate, entries=entries, notes=" ".join(learned.notes), engine=lm.engine)


@pytest.fixture(scope="module")
def learned():
    train = rows()
    train[-4].answer = "77.7"
    return learn(train, model())


def test_each_formula_gets_one_entry_with_the_scale_and_rounding_that_its_answers_show(learned):
    assert list(learned.entries) == ["Crate count", "Current ratio", "Operating margin"]
    assert learned.entries["Operating margin"].function.endswith("return round(a / b * 100, 2)")
    assert "math.ceil" in learned.entries["Crate count"].function
    assert [str(each.record) for each in learned.entries.values()] == [
        *("held on 8 of 8 problems", "held on 8 of 8 problems", "held on 7 of 8 problems")
    ]
    assert parse_methodologies(methodologies_text(learned.program)) == learned.program.methodologies()


def test_the_candidate_answers_a_new_problem_in_one_call(learned):
    with dspy.context(lm=model()):
        result = learned.program(problem="Income is 1 and revenue 3. Find the operating margin.")
    assert (result.answer, result.usage.calls) == ("33.33", 1)


def test_the_notes_name_what_was_not_learned_and_the_label_in_doubt(learned):
    assert "which you could write: option price" in learned.notes
    assert "operating_margin-7 is labelled 77.7" in learned.notes


def test_more_rows_of_learned_kinds_cost_no_more_calls():
    few, many = (learn(rows(["operating_margin", "current_ratio"], each), model()) for each in (20, 80))
    assert len(many.engine.calls) <= len(few.engine.calls) <= 8
    assert many.entries["Current ratio"].record.held == 80


def test_its_requests_do_not_depend_on_the_concurrency():
    one, many = (learn(rows(each=4), model(), concurrency=count) for count in (1, 8))
    assert sorted(call.prompt for call in one.engine.calls) == sorted(call.prompt for call in many.engine.calls)


def test_a_function_that_fits_only_its_own_problem_is_repaired():
    def writer(call):
        divisor = asked(call)[1].split(", ")[1]
        return write(call, {"current_ratio": "a / b" if "Mend it" in call.last else f"a / {divisor} + 0 * b"})

    [entry] = learn(rows(["current_ratio"]), model(function_writer=writer)).entries.values()
    assert entry.function.endswith("round(a / b, 2)") and entry.record.is_verified


def test_one_formula_in_two_wordings_is_one_entry():
    reworded = [
        each.copy(problem=f"Zoo quiz!! {each.problem[5:]} Ja? Vv ww xx") for each in rows(["current_ratio"], 18)
    ]
    found = learn([*rows(["current_ratio"], 9), *reworded[9:]], model(caller="None"))
    assert len(found.engine.calls_of("function_writer")) > 1
    assert [entry.record.held for entry in found.entries.values()] == [18]


@pytest.mark.parametrize("body", ["a * b", "a / b + b", "a / (b - 3)", "a / b - a"])
def test_code_mends_a_function_that_is_one_edit_from_the_rule(body):
    lm = model(function_writer=lambda call: write(call, {"current_ratio": body}))
    found = learn(rows(["current_ratio"]), lm)
    [entry] = found.entries.values()
    assert values_of(entry.function, ["current_ratio(7, 4)"]) == [1.75]
    assert len(found.engine.calls_of("function_writer")) == 1


def test_an_edit_that_fits_only_its_own_problem_is_not_taken():
    train = rows(["option_price"])
    a, b = map(int, re.findall(r"\d+", train[0].problem))
    train[0].answer = str(a + b)
    cases = Cases(mr.Auto(), train, None)
    proposal = read_proposal(f"def f(a, b):\n    return a - b\nf({a}, {b})", cases.all[0], 2)
    assert mended(proposal, cases.all[0], cases.all[1:], 2) is None


def test_similar_formulas_within_a_tolerance_get_entries_that_tell_them_apart():
    factors, draw = {"Alder": 1.0, "Birch": 1.02}, random.Random(0)
    pairs = [(name, draw.randint(5000, 9000), draw.randint(13, 47)) for name in factors for _ in range(6)]
    question = "The length is {} and the rate is {}. What is the corrected length by the rule of {}?"
    task = MathTask(tolerance="5%")
    train = [example(str(a), question.format(a, b, name), f"{factors[name] * a / b:.2f}", task) for name, a, b in pairs]

    def call_of(call):
        a, b, name = re.findall(r"is (\d+) and the rate is (\d+).*of (\w+)", call.last)[-1]
        return name, f"({a}, {b})"

    def writer(call):
        name, arguments = call_of(call)
        return f"def {name.lower()}(a, b):\n    return {factors[name]} * a / b\n{name.lower()}{arguments}"

    lm = model(
        function_writer=writer,
        caller=lambda call: re.search(r"(\w+)\(a, b\)", call.last)[1] + call_of(call)[1],
        describer="Name: Corrected length\nWhen: it is asked for.\nWhat: Divide.",
    )
    records = {name: str(entry.record) for name, entry in learn(train, lm).entries.items()}
    assert records == {f"Corrected length ({name})": "held on 6 of 6 problems" for name in factors}


def test_a_rule_with_two_branches_is_written_from_a_solution_of_each():
    draw, extras = random.Random(0), {"day": 3.5, "night": 17.25}
    shifts = [(shift, draw.randint(101, 999)) for _ in range(5) for shift in extras]
    train = [
        example(
            str(place),
            f"A {shift} shift earns {pay}. What is the total pay?",
            str(pay + extras[shift]),
            solution=f"A {shift} shift adds {extras[shift]}.",
        )
        for place, (shift, pay) in enumerate(shifts)
    ]

    def call_of(call):
        shift, pay = re.findall(r"A (\w+) shift earns (\d+)", call.last)[-1]
        return f"total_pay({pay}, {shift!r})"

    def writer(call):
        seen = {shift: extra for shift, extra in extras.items() if f"adds {extra}" in call.last}
        return f"def total_pay(pay, shift):\n    return pay + {seen}.get(shift, 0)\n{call_of(call)}"

    lm = model(function_writer=writer, caller=call_of, describer="Name: Total pay\nWhen: always\nWhat: Add.")
    [entry] = learn(train, lm).entries.values()
    assert values_of(entry.function, ["total_pay(1, 'day')", "total_pay(1, 'night')"]) == [4.5, 18.25]


def test_a_number_that_every_problem_states_may_be_a_constant():
    train = [each.copy(problem=f"{each.problem} Take 7 for the base.") for each in rows(["current_ratio"], 4)]

    def writer(call):
        a, b, _ = asked(call)[1].split(", ")
        return f"def current_ratio(a, b):\n    return 7 * a / (7 * b)\ncurrent_ratio({a}, {b})"

    found = learn(train, model(function_writer=writer))
    assert found.entries and len(found.engine.calls_of("function_writer")) == 1


def test_wrong_arguments_stay_on_the_record_and_blame_no_label():
    train = rows(["current_ratio"])
    train[5].problem = train[5].problem.replace("assets ", "assets USD")  # Code finds no number in a word.
    found = learn(train, model(caller=lambda call: "current_ratio(1, 2)"))
    assert [str(entry.record) for entry in found.entries.values()] == ["held on 7 of 8 problems"]
    assert "contradict" not in found.notes and "could write" not in found.notes


def test_facts_become_parameters_and_the_rules_constants_do_not():
    def writer(call):
        a, b = asked(call)[1].split(", ")
        divisor = "b" if f"{b} is a fact of this case" in call.last else b
        function = f"def operating_margin(scale, a, b, c):\n    return scale * a / {divisor}"
        return f"{function}\noperating_margin(100, {a}, {b}, 0)"

    found = learn(rows(["operating_margin"]), model(function_writer=writer))
    [entry] = found.entries.values()
    assert entry.header == "operating_margin(a, b, scale=100)" and "scale" not in entry.examples[0].call
    assert entry.record.held == 8 and not found.engine.calls_of("caller")


def test_it_gives_up_early_on_problems_that_share_no_formula():
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnop", k=7)) for _ in range(40)]
    train = [example(word, f"The {word} of 7 is what?", str(7 * (20 + place))) for place, word in enumerate(words)]

    def writer(call):
        word = re.findall(r"The (\w+) of", call.last)[-1]
        return f"```python\ndef {word}(x):\n    return x * {20 + words.index(word)}\n{word}(7)\n```"

    found = learn(train, model(function_writer=writer, caller="None"))
    assert found.program is None and "gave up early" in found.notes
    assert len(found.engine.calls_of("function_writer")) <= 8


def test_it_says_that_it_gave_up_where_its_tries_ran_out_first():
    found = learn(rows(["option_price"]), model())
    assert found.program is None and "gave up early" in found.notes


def test_a_spent_budget_leaves_what_was_learned():
    found = learn(rows(), model(), calls=6, concurrency=1)
    assert found.entries and "budget" in found.notes and len(found.engine.calls) == 6


def test_it_uses_the_teacher_solutions_and_the_users_entries_and_says_so():
    function = "def current_ratio(a, b):\n    return round(a / b, 2)  # Ours."
    program = mr.Auto(
        methodologies=parse_methodologies(f"## Ours\nWhen: current ratio\nWhat: So.\n```\n{function}\n```")
    )
    train = [each.copy(solution="Divide them.") for each in rows(["operating_margin", "current_ratio"])]
    teacher = model()
    found = learn(train, model(), program, teacher=teacher)
    assert found.entries["Ours"].function == function and found.entries["Ours"].record.held == 8
    assert program.methodologies()[0].record is None
    assert all("Divide them." in call.last for call in teacher.engine.calls_of("function_writer"))
    assert not found.engine.calls_of("function_writer") and len(found.entries) == 2
    assert all(source in found.notes for source in ("worked solutions", "the teacher", "your own entries"))


def test_a_typed_program_learns_under_a_metric():
    train = [dspy.Example(question=each.problem, ratio=float(each.answer)) for each in rows(["current_ratio"])]
    program = mr.Auto(signature="question -> ratio: float")
    lm = model(
        function_writer=lambda call: write(SimpleNamespace(last=call.last.removeprefix("Question: "))),
        describer="Name: Ratio\nWhen: always\nWhat: Divide.",
    )
    found = learn(train, lm, program, metric=lambda gold, pred: gold.ratio == pred.ratio)
    assert found.entries["Ratio"].record.held == 8


@pytest.mark.parametrize(
    ("program", "answer"),
    [(mr.Auto(), "billing"), (mr.Auto(), "See 3 of them"), (dspy.Predict("problem -> answer"), "4")],
)
def test_it_asks_nothing_where_it_cannot_serve(program, answer):
    train = [example(str(number), f"Ticket {number}", answer) for number in range(9)]
    found = learn(train, model(), program)
    assert not can_learn_methodologies(program, train)
    assert found.program is None and not found.engine.calls and "No methodologies were sought" in found.notes


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("def f(a, b):\n    return 12.34 + 0 * a\nf(617, 50)", "holds the answer"),
        ("def f(a):\n    return a * 1\nf(0.1234)", "holds the answer"),
        ("def f(a, b):\n    return 617 / 50\nf(617, 50)", "does not depend"),
        ("def f(a, b):\n    return 617 / 50 + a - a\nf(617, 50)", "does not depend"),
        ("def f(a):\n    return a\nf(617 / 50)", "does not depend"),
        ("def f(a, b):\n    return a + b\nf(617, 50)", "It gives 667"),
        ("def f(a, b):\n    return c\nf(617, 50)", "NameError"),
        ("def calculate_yield(a, b):\n    return a - b\ncalculate_yield(617, 50)", "It gives 567"),
        ("def f(a, b:", "did not parse"),
        ("617 / 50", "must be a function"),
        ("x = 617\ny = 5 * 10\ndef f(x, y):\n    return round(x / y / 100, 2)\nz = f(x, y=y)\nprint(z)", ""),
    ],
)
def test_a_proposal_must_earn_the_answer(code, fault):
    [case] = Cases(mr.Auto(), [example("1", "Divide 617 by 50.", "12.34")], None).all
    proposal = read_proposal(f"```python\n{code}\n```", case, 2)
    assert fault in proposal.fault and bool(fault) == bool(proposal.fault)
    if not fault:
        assert (proposal.source, proposal.call) == ("def f(x, y):\n    return x / y / 100", "f(x=617, y=5 * 10)")


@pytest.mark.parametrize(
    ("body", "arguments", "answer", "call"),
    [
        ("a / (1 + r)", "5000000.0, 700, 0.03", "48543.69", "f(a=50000, r=0.03)"),  # And not a scale of 1/100.
        ("a - b", "50000, -700, 0.03", "49300", "f(a=50000, b=700)"),
        ("a - b * r / 100", "50000, 700, 0.03", "49979", "f(a=50000, b=700, r=3)"),
        ("a / b", "50000, 700, 0.03", "7142.86", "f(a=50000, b=700)"),
        ("a / b", "50, 700, 0.03", "0.07", "f(a=50, b=700)"),  # It takes thousands.
    ],
)
def test_a_slip_in_a_proposals_call_is_not_held_against_its_function(body, arguments, answer, call):
    problem = "A bond of $50,000 has a fee of $700, and a rate of 3%."
    [case] = Cases(mr.Auto(), [example("1", problem, answer)], None).all
    proposal = read_proposal(f"def f(a, b, r):\n    return {body}\nf({arguments})", case, 2)
    assert (proposal.fault, proposal.call) == ("", call)


@pytest.mark.parametrize("rounding", ["", "round", "half up", "ceil", "floor", "figures"])
def test_a_convention_that_is_written_into_a_function_does_what_was_tested(rounding):
    draw = random.Random(0)
    values = [draw.randint(-99999, 99999) / 1000 for _ in range(200)]
    for power in (0, 2, -3):
        convention = Convention(power, rounding, 2)
        source = convention.written_into("def f(x):\n    return x + 0")
        assert values_of(source, [f"f({value})" for value in values]) == list(map(convention.apply, values))


def test_the_default_optimizer_learns_them_and_the_saved_program_is_calibrated(tmp_path):
    lm = model(default=r"\boxed{1}")
    with dspy.context(lm=lm):
        tuned = mr.compile(mr.Auto(), rows(["operating_margin", "current_ratio"], 12), progress=False)
        mr.save(tuned, tmp_path / "p.json")
        result = mr.load(tmp_path / "p.json")(problem="Income is 1 and revenue 3. Find the operating margin.")
    assert (tuned.optimization.learner, tuned.optimization.verdict) == ("methodologies", "better")
    assert (result.answer, result.calibrated) == ("33.33", True) and result.confidence > 0.85


def test_the_command_writes_what_was_learned_even_if_too_few_problems_judge_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(model_options, "build_model", lambda *arguments: model(default=r"\boxed{1}"))
    monkeypatch.chdir(tmp_path)
    lines = [json.dumps({"problem": each.problem, "answer": each.answer}) for each in rows(["current_ratio"], 6)]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    command = "optimize rows.jsonl --optimizer methodologies --out p.json --methodologies-out m.md"
    assert cli.run(command.split()) == 0
    assert "was not kept" in capsys.readouterr().out and mr.load("p.json").methodologies() == []
    assert [each.name for each in mr.Auto(methodologies="m.md").methodologies()] == ["Current ratio"]


@pytest.mark.parametrize(
    ("truth", "body"),
    [
        (lambda a, b: round(a * 0.062, 2) + round(b * 0.0145, 2), "round(a * 0.062, 2) + round(b * 0.0145, 2)"),
        (lambda a, b: float(f"{a / b:.3g}"), "round(a / b, 2 - int(f'{a / b:e}'[-3:]))"),
        (lambda a, b: float(f"{a / b:.3g}"), "a / b"),
        (lambda a, b: a * 100 // b / 100, "a / b"),
        (lambda a, b: round(a / b, 2), "__import__('decimal').Decimal(a) / b"),
    ],
)
def test_the_function_that_is_kept_follows_the_rule_on_other_numbers(truth, body):
    draw = random.Random(2)
    pairs = [(draw.randint(500, 9000), draw.randint(13, 97)) for _ in range(12)]
    question = KINDS["current_ratio"][0]
    train = [example(str(n), question.format(*pair), f"{truth(*pair):.10g}") for n, pair in enumerate(pairs)]
    lm = model(function_writer=lambda call: write(call, {"current_ratio": body}))
    [entry] = learn(train, lm).entries.values()
    others = [(3, 700), (1234, 31), (98765, 17)]
    values = values_of(entry.function, [f"{entry.definition.name}{pair}" for pair in others])
    assert values == pytest.approx([truth(*pair) for pair in others])
