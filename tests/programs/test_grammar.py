"""The replies that a frame allows. No rule calls itself, so a grammar can be read as a regular expression."""

import json
import re

import pytest

from metareason.programs.adapter.grammar import frame_of
from metareason.runtime.models.profile import ModelProfile
from metareason.signatures import Evaluate, Plan, WriteProgram

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\[[^\]]*\]|[a-z]+|\S')


def allows(signature, reply, **inputs):
    frame = frame_of(signature, inputs, ModelProfile(grammar=True, prefill=True, openings={"concepts": "Use"}))
    rules = dict(line.split(" ::= ") for line in frame.grammar.splitlines())

    def pattern(token):
        if token in rules:
            return f"(?:{''.join(map(pattern, _TOKEN.findall(rules[token])))})"
        return f"(?:{re.escape(json.loads(token))})" if token.startswith('"') else token

    return bool(re.fullmatch(re.escape(frame.opening) + pattern("root"), reply))


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("print(6 * 7)\n", True),
        ("x = 6\n\n# Scale it.\nfor n in [7]:\n    print(x * n)  # The product.\n", True),
        ("# What is six times seven?\nprint(42)\n", False),
        ("x = 6\n# One.\n# Two.\nprint(x)\n", False),
        ("print(42)\n# The end.\n", False),
        ("", False),
    ],
)
def test_a_program_opens_with_a_statement_and_one_follows_each_comment(code, allowed):
    assert allows(WriteProgram, f"```python\n{code}```\nResult: 42") == allowed


@pytest.mark.parametrize(("count", "allowed"), [(1, False), (2, True), (3, True), (4, False)])
def test_a_list_keeps_within_its_bounds(count, allowed):
    concepts = "".join(f"\n{number + 1}. Use a rate of 1.5 a day." for number in range(count))
    assert allows(Plan, f"Objective: Find the cost.\nConcepts:{concepts}", fewest=2, most=3) == allowed


def test_free_working_gets_no_grammar():
    assert frame_of(Evaluate, {}, ModelProfile(grammar=True)) is None
