"""What a program can do, and what comes back."""

import contextvars
import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.runtime import run_python
from metareason.runtime.errors import InputError, RunStopped
from metareason.runtime.sandbox import confinement, workers
from support import shared

pytestmark = pytest.mark.skipif(confinement().startswith("unconfined"), reason="this system cannot confine code")
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("print(6 * 7)", "42\n"),
        ("x = 6\nx * 7", "42\n"),
        ("print('a', end='')\n5", "a"),
        ("x = 1", ""),
        ("", ""),
        ("\ufeffx = 2\r\nx\r\n", "2\n"),
        ("math.comb(5, 2), sp.sqrt(8), sympy.pi, int(np.sum(numpy.arange(4)))", "(10, 2*sqrt(2), pi, 6)\n"),
        ("from sympy.physics.quantum import Dagger\nfrom numpy.polynomial import Polynomial\nDagger(sp.I)", "-I\n"),
        ("import cmath, decimal, fractions, itertools, statistics\nfractions.Fraction(2, 4)", "1/2\n"),
        ("round(np.linalg.det(2 * np.eye(10)))", "1024\n"),
        ("len(str(10**5000))", "5001\n"),
        ("if __name__ == '__main__':\n    print('π ≈ 3')", "π ≈ 3\n"),
        ("import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: 'int'\nP(1)", "P(x=1)\n"),
        ("print(1)\nexit()\nprint(2)", "1\n"),
        ("import os, sys\nprint('warning', file=sys.stderr)\nn = os.write(1, b'raw\\xff')", "raw\ufffd"),
        ("map(str, [])", "<map object>\n"),
    ],
)
def test_output(code, stdout):
    result = run_python(code)
    assert (result.stdout, result.error, result.confinement) == (stdout, None, confinement())


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("def f():\n    return 1 / 0\nf()", "ZeroDivisionError: division by zero (line 2)"),
        ("x = 1\ndef f(:", "SyntaxError: invalid syntax (line 2)"),
        ("import no_such_module", "ModuleNotFoundError: No module named 'no_such_module' (line 1)"),
        ("input()", "EOFError: EOF when reading a line (line 1)"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt (line 1)"),
        ("exit(3)", "SystemExit: 3"),
        ("import os\nos._exit(7)", "The program ended before it had finished (exit code 7)."),
        ("raise ValueError('\\ud800')", "ValueError: \\ud800 (line 1)"),
        ("def f():\n    f()\nf()", "RecursionError: maximum recursion depth exceeded (line 2)"),
        ("class E(Exception):\n    __str__ = None\nraise E", "E (line 3)"),
    ],
)
def test_errors(code, error):
    assert run_python(code).error == error


def test_a_long_error_is_cut_and_earlier_output_kept():
    result = run_python("print('before')\nraise ValueError('x\\n' * 10**5)")
    assert result.stdout == "before\n"
    assert len(result.error) <= 500 and result.error.endswith("... (line 2)")


def test_long_output_keeps_both_ends():
    result = run_python("print('first')\nprint('x' * 100_000)\nprint('last')")
    assert result.error is None and len(result.stdout) <= 20_000
    assert result.stdout.startswith("first\n") and result.stdout.endswith("last\n") and "left out" in result.stdout


@pytest.mark.parametrize("end", ["'\\n'", "''"])
def test_endless_output_is_stopped(end):
    result = run_python(f"while True: print('x' * 999, end={end})")
    assert "output passed" in result.error and len(result.stdout) <= 20_000


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS may not limit memory")
def test_memory_is_limited():
    assert run_python("bytes(2 << 30)").error.startswith("MemoryError")
    assert run_python("len(bytes(500 << 20)) >> 20").stdout == "500\n"


@pytest.mark.parametrize("code", ["9**9**9**9", "import time\ntime.sleep(1000)", "while True: tool()"])
def test_time_is_limited(code):
    assert run_python(code, timeout=0.2, tools={"tool": list}).error.startswith("TimeoutError")


def test_of_eight_at_once_only_the_endless_one_times_out():
    programs = [("while True: pass", 1), *((f"mine = {n}\nmine", 60) for n in range(7))]
    with ThreadPoolExecutor(8) as pool:
        endless, *others = pool.map(lambda program: run_python(*program), programs)
    assert endless.error.startswith("TimeoutError")
    assert [(each.stdout, each.error) for each in others] == [(f"{n}\n", None) for n in range(7)]


def test_programs_share_nothing():
    assert run_python("x = 1\nmath.pi = 3").error is None
    assert run_python("'x' in dir(), math.pi > 3").stdout == "(False, True)\n"


def test_tools_run_in_the_callers_context():
    corpus = contextvars.ContextVar("corpus")
    corpus.set("atlas")
    tools = {"search": lambda query, k=1: [f"{corpus.get()}: {query}"] * k}
    result = run_python("print('a', end=' ')\nprint(search('Nile', k=np.int64(2)))", tools=tools)
    assert result.stdout == "a ['atlas: Nile', 'atlas: Nile']\n"


def test_a_tools_exception_is_an_error_inside_the_program():
    tools = {"lookup": lambda key: {}[key]}
    assert run_python("lookup('a')", tools=tools).error == "ToolError: lookup raised KeyError: 'a' (line 1)"
    assert run_python("try: lookup('a')\nexcept Exception: print('caught')", tools=tools).stdout == "caught\n"


def test_a_stopped_run_passes_through_a_tool():
    def tool():
        raise RunStopped("no budget")

    with pytest.raises(RunStopped):
        run_python("tool()", tools={"tool": tool})


def test_oversized_input_is_refused():
    assert "arguments passed" in run_python("size('x' * 3_000_000)", tools={"size": len}).error
    assert "longer than" in run_python("#" * 1_000_001).error


@pytest.mark.parametrize("message", [b"{", b"[" * 10**5, b'{"error": 1}', b'{"tool": "f", "args": [], "kwargs": {}}'])
def test_a_garbled_message_is_an_error(message):
    code = f"import os, _sandbox.wire as wire\nos.write(1, wire.MARK + {message!r} + b'\\n')"
    assert run_python(code).error == "The program sent a message that could not be read."


@pytest.mark.parametrize(
    "arguments",
    [
        {"code": None},
        *({"timeout": timeout} for timeout in (0, -1, "5", None, True, float("nan"), float("inf"))),
        *({"tools": tools} for tools in ([len], {"a b": len}, {"class": len}, {"f": 1})),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(InputError, match=next(iter(arguments)).rstrip("s")):
        run_python(**{"code": "1"} | arguments)


def test_the_worker_for_systems_without_fork(monkeypatch):
    monkeypatch.setattr(workers, "_Fork", workers._Fresh)
    code = "import random\nprint(twice(4), set('abcdefgh'), random.random(), np.random.rand())"
    fresh = run_python(code, tools={"twice": lambda n: 2 * n})
    assert run_python("while True: pass", timeout=0.2).error.startswith("TimeoutError")
    monkeypatch.undo()
    # Equal output from two interpreters also shows that hashes and random numbers are seeded.
    assert fresh.stdout.startswith("8 {") and fresh == run_python(code, tools={"twice": lambda n: 2 * n})


def test_importing_is_light():
    code = "import sys, metareason.runtime; print({'dspy', 'sympy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@quick
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=8,
    ),
    st.text(),
)
def test_values_and_text_cross_unchanged(value, text):
    seen = []
    code = f"print({text!r}, end='')\nkeep(give())\nprint({text!r})"
    result = run_python(code, tools={"give": lambda: value, "keep": seen.append})
    assert (seen, result.stdout, result.error) == ([value], f"{text}{text}\n", None)


@quick
@given(st.text() | st.text("01x+-/()[]=:'\n \0"))
def test_any_text_gets_a_result(code):
    error = run_python(code).error
    assert error is None or ("Error" in error and len(error) <= 500 and "\n" not in error)


@pytest.mark.parametrize("name", ["programs_gsm8k_tora", "programs_math_gpt4"])
def test_recorded_programs_replay(name):
    with gzip.open(shared(f"recorded/{name}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if row["replay"] == "same"][::25]
    last_lines = [run_python(row["program"]).stdout.strip().splitlines()[-1].strip() for row in rows]
    assert rows and last_lines == [row["output"].strip() for row in rows]
