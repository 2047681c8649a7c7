import re

import dspy

import metareason as mr
from support.scripted import scripted

# For each rule: its function's name, its parameters, and its body.
RULES = {
    "hire charge": ("hire_charge", "price, days", "days * price * 1.08 + 5"),
    "Sunday pay": ("sunday_pay", "rate, hours", "hours * rate * 1.35 + 12"),
    "commission": ("commission", "sales, percent", "(sales - 750) * percent / 100"),
}


def asked(call):
    """The rule that a prompt's problem is about, and the call that answers it."""
    problem = re.split(r"(?m)^Problem: ", call.last)[-1].partition("\n")[0]
    words = next(words for words in RULES if words in problem)
    dollars, other = re.search(r"\$(\d+)", problem)[1], re.search(r"(\d+)(?: days| hours|%)", problem)[1]
    return words, f"{RULES[words][0]}({dollars}, {other})"


def write(call):
    words, code = asked(call)
    assert "Worked solution" in call.last
    return "```python\ndef {}({}):\n    return {}\n".format(*RULES[words]) + f"{code}\n```"


def test_compiling_learns_the_house_rules_and_the_saved_program_follows_them(tmp_path):
    lm = scripted(
        function_writer=write,
        caller=lambda call: asked(call)[1],
        describer=lambda call: f"Name: {asked(call)[0]}\nWhen: it is asked for.\nWhat: Follow the house rule.",
        confirmer="Fits: no",
        default=r"\boxed{1}",
    )
    with dspy.context(lm=lm):
        mr.save(mr.compile(mr.Auto(), mr.data.load("shop", "train"), optimizer="methodologies"), tmp_path / "shop.json")
        assert len(lm.engine.calls_of("function_writer")) == 3
        program = mr.load(tmp_path / "shop.json")
        for row in mr.data.load("shop", "test"):
            result = program(problem=row.problem)
            assert (result.answer, result.usage.calls) == (row.answer, 1)
