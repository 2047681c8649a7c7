import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import dspy
import pytest

import metareason as mr
from metareason.metrics import MathTask
from metareason.programs.core.interpreter import run_programs
from metareason.runtime.branches import fan_out, once_per_problem, one_problem
from metareason.runtime.errors import InputError
from metareason.runtime.sandbox import can_run_code
from support.everyone import answers_42
from support.scripted import scripted

pytestmark = pytest.mark.skipif(not can_run_code(), reason="this system cannot confine a program")


@dataclass
class Shop:
    refunds: list = field(default_factory=list)

    def refund(self, order, amount=20, notes=()):
        """Pay an order back."""
        self.refunds.append(order)
        time.sleep(0.02)  # Long enough for another branch to ask meanwhile.
        if order == "missing":
            raise KeyError(f"try {len(self.refunds)}")
        return self.refunds

    __call__ = refund


def fenced(code):
    return f"```python\n{code}\n```"


def run(code, **tools):
    return run_programs(fenced(code), 10, tools)


def refunding():
    call = fenced("print(refund('A1'))")
    choices = lambda asked: "Methodology: " + ("Conclusion" if "Output:" in asked.last else "Retrieval")  # noqa: E731
    return answers_42(selector=choices, retrieval=call, coding=call, generator=call)


@pytest.mark.parametrize(
    "build",
    [
        lambda tools: mr.Auto(tools=tools),
        lambda tools: mr.Auto(ways=["program", "loop"], tools=tools),
        lambda tools: mr.CoM(tools=tools),
        lambda tools: mr.MDToC(c_min=1, c_max=1, t=2, tools=tools),
    ],
)
def test_a_problem_refunds_once_and_the_next_problem_refunds_again(build):
    shop = Shop()
    program = build([shop.refund])
    with dspy.context(lm=refunding()):
        program(problem="Refund order A1.")
        assert shop.refunds == ["A1"]
        program(problem="Refund order A1.")
    assert shop.refunds == ["A1", "A1"]


def test_problems_that_are_solved_at_once_share_nothing():
    shop = Shop()
    program, lm = mr.Auto(tools=[shop.refund]), refunding()

    def solve(problem):
        with dspy.context(lm=lm):
            return program(problem=problem)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(solve, ["Refund order A1."] * 3))
    assert shop.refunds == ["A1"] * 3


@pytest.mark.parametrize("program", [mr.Auto(), mr.MDToC(c_min=1, c_max=1, t=2)])
def test_attempts_share_a_tool_that_the_task_makes_anew(program):
    shop = Shop()

    class Refunds(MathTask):
        def tools(self):
            return {"refund": lambda order: shop.refund(order)}

    with dspy.context(lm=refunding()):
        result = program(problem="Refund order A1.", task=Refunds())
    assert sum(step.code is not None or "Output:" in step.text for top in result.steps for step in top.walk()) > 1
    assert shop.refunds == ["A1"]


@pytest.mark.parametrize("as_tool", [lambda shop: shop.refund, lambda shop: dspy.Tool(shop.refund), lambda shop: shop])
def test_concurrent_calls_share_however_they_are_spelled(as_tool):
    shop = Shop()
    spellings = ["'A1'", "order='A1'", "'A1', 20.0", "amount=20, order='A1'", "'A1', notes=[]"]
    with one_problem():
        runs = fan_out(lambda spelled: run(f"print(refund({spelled}))", refund=as_tool(shop)), spellings)
    assert [each.output for each in runs] == ["['A1']"] * len(spellings) and shop.refunds == ["A1"]


@pytest.mark.parametrize(
    ("first", "second", "calls"),
    [
        ("'A1'", "'A2'", 2),
        ("'A1'", "'A1', 21", 2),
        ("1", "'1'", 2),
        ("10**20", "10**20 + 1", 2),
        ("[1, 2]", "[2, 1]", 2),
        ("{'a': 1, 'b': [2]}", "{'b': [2], 'a': 1}", 1),
    ],
)
def test_only_equal_arguments_are_shared(first, second, calls):
    shop = Shop()
    with one_problem():
        assert run(f"refund({first})\nrefund({second})", refund=shop.refund).error is None
    assert len(shop.refunds) == calls


def test_a_shared_result_is_the_one_that_the_first_call_returned():
    with one_problem():
        assert run("refund('A1')\nrefund('A2')\nprint(refund('A1'))", refund=Shop().refund).output == "['A1']"


def test_an_error_is_shared():
    shop = Shop()
    with one_problem():
        errors = fan_out(lambda _: run("refund('missing')", refund=shop.refund).error, range(3))
    assert errors == ["ToolError: refund raised KeyError: 'try 1' (line 1)"] * 3 and shop.refunds == ["missing"]


def test_two_tools_of_one_name_do_not_share():
    with one_problem():
        assert [run("print(find('a'))", find=tool).output for tool in (str.upper, str.lower)] == ["A", "a"]


def test_work_that_asks_for_its_own_key_does_not_wait_for_itself():
    with one_problem():
        assert once_per_problem("key", lambda: once_per_problem("key", lambda: 4) + 1) == 5


def test_an_async_tool_is_refused_before_any_call():
    async def refund(order):
        return order

    with pytest.raises(InputError, match="'refund' must be a function, and not an async one"):
        mr.CoM(tools=[refund])


def lookup_docs(query):
    """Search the manual."""
    return "Chapter 9"


@pytest.mark.parametrize("program", [mr.CoM, mr.Auto])
def test_retrieval_is_offered_whatever_the_tool_is_called(program):
    lm = scripted(selector="Methodology: Retrieval", retrieval=fenced("print(lookup_docs('six'))"), default="Noted.")
    with dspy.context(lm=lm):
        result = program(tools=[lookup_docs], budget_calls=2)(problem="Which chapter covers refunds?")
    selector, retrieval = lm.engine.calls
    assert "Search the manual." in selector.prompt and "print(lookup_docs(query))" in retrieval.prompt
    assert "sympy" not in retrieval.prompt and "search(" not in retrieval.prompt
    assert "Chapter 9" in [step.output for top in result.steps for step in top.walk()]
    assert result.answer is None  # A passage is no answer.


@pytest.mark.parametrize("tools_line", ["Tools: python, search\n", ""])
@pytest.mark.parametrize(("name", "offered"), [("search", True), ("lookup_docs", False)])
def test_a_stored_retrieval_still_needs_the_tool_that_it_names(tools_line, name, offered, tmp_path):
    file = tmp_path / "mine.md"
    file.write_text(f"## Retrieval\nWhen: first.\nWhat: Call search.\n{tools_line}\n## End\nWhen: last.\nWhat: Say.\n")
    with dspy.context(lm=answers_42()):
        result = mr.CoM(file, k=2, tools={name: lookup_docs})(problem="Which chapter?")
    assert (result.steps[0].name == "Retrieval") == offered
