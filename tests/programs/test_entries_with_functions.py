import random

import pytest

import metareason as mr
from metareason.programs.methodologies import (
    EntryIndex,
    Methodology,
    SolvedProblem,
    TrackRecord,
    find_call,
    parse_methodologies,
    run_call,
    write_methodologies,
)

FILE = """# Handbook

## Operating margin
When: a firm's operating margin is asked for.
What: Divide operating income by revenue.
Units: dollars; the result is in per cent
```python
def operating_margin(income, revenue):
    return round(100 * income / revenue, 2)
```
Record: held on 9 of 10 problems.

Example: A bakery earns 3 on sales of 12.
Call: `operating_margin(income=3, revenue=12)`

## Price/earnings (P/E)
When: a share's price is compared with its earnings.
What: Divide the price by the earnings.
```python
import math

def price_to_earnings(price, earnings):
    print("dividing")
    return price / earnings + 0 * operating_margin(1, math.e)
```
"""
MARGIN, RATIO = ENTRIES = parse_methodologies(FILE)


def test_an_entry_has_its_function_units_record_and_examples():
    assert MARGIN.what == "Divide operating income by revenue."
    assert MARGIN.header == "operating_margin(income, revenue)"
    assert MARGIN.units == "dollars; the result is in per cent"
    assert MARGIN.record == TrackRecord(held=9, tried=10)
    assert [each.call for each in MARGIN.examples] == ["operating_margin(income=3, revenue=12)"]
    assert parse_methodologies(write_methodologies(ENTRIES)) == ENTRIES
    assert [Methodology(**each.model_dump(mode="json")) for each in ENTRIES] == ENTRIES


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("revenue, 2)", "revenue 2)", "line 9: the function of Operating margin does not parse"),
        ("(income, revenue):", "(income, income):", "line 8: the function of Operating margin does not parse"),
        ("9 of 10", "11 of 10", 'line 11: a "Record:" reads like'),
        ("Example: A bakery earns 3 on sales of 12.", "", 'line 14: each "Call:" must follow'),
        ("def price_to_earnings", "def operating_margin", "line 16: an earlier entry also has a function"),
        ("Record:", "```python\ndef f(x):\n    return x\n```\nRecord:", "line 11: Operating margin has a second"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, said):
    with pytest.raises(mr.InputError, match=said):
        parse_methodologies(FILE.replace(old, new))


@pytest.mark.parametrize(
    "rest",
    [
        "```python\nprint(1 + 1)\n```",
        "```python\ndef solve(x):\n    return x\nprint(solve(1))\n```",
        "```python\ndef solve(x):\n    ...\n```",
        "```text\ndef not python\n```",
        "Example: 1 + 1\nUnits: any\nRecord: each step",
    ],
)
def test_an_entry_with_no_function_is_read_and_stored_as_before(rest):
    [entry] = parse_methodologies(f"## A\nWhen: now.\nWhat: Like this:\n{rest}")
    assert entry.model_dump(mode="json") == {"name": "A", "when": "now.", "what": f"Like this:\n{rest}", "tools": []}


def test_a_pattern_for_a_program_is_no_function():
    [entry] = parse_methodologies("## A\nWhen: now.\nWhat: So:\n```python\ndef solve(<facts>):\n```\nTools: python")
    assert "<facts>" in entry.what and not entry.function


def test_any_text_is_read_back():
    lines = ["## B", "When: x", "Units: m", "\\Call: y", "\\frac12", "```python\ndef f(x):\n    return x\n```", "so"]
    draw = random.Random(0)
    for _ in range(200):
        text = "\n".join(["Start", *draw.choices(lines, k=3)])
        entries = [
            Methodology(name="A", when="now.", what=text),
            MARGIN.model_copy(update={"what": text, "examples": (SolvedProblem(problem=text),)}),
        ]
        assert parse_methodologies(write_methodologies(entries)) == entries


def test_reading_a_function_runs_none_of_it(tmp_path):
    source = f"MARK = open({str(tmp_path / 'ran')!r}, 'w')\ndef f(x):\n    return x"
    entry = Methodology(name="A", when="now.", what="Do.", function=source)
    assert run_call(find_call("f(1)", [entry])).error
    assert not (tmp_path / "ran").exists()


def test_an_entry_is_found_by_its_words_or_its_examples():
    index = EntryIndex(ENTRIES)
    assert [match.entry for match in index.nearest("What is the share's price to earnings?", 1)] == [RATIO]
    assert [match.entry for match in index.nearest("The bakery had sales of 7.", 5)] == [MARGIN, RATIO]


@pytest.mark.parametrize(
    ("reply", "code", "output"),
    [
        ("Use `operating_margin(1, (2 + 2))` (in %).", "operating_margin(income=1, revenue=2 + 2)", "25"),
        ("print(price_to_earnings(\n0.1 + 0.2, earnings=1))", "price_to_earnings(price=0.1 + 0.2, earnings=1)", "0.3"),
        ("operating_margin(income, revenue): operating_margin(1, 4)", "operating_margin(income=1, revenue=4)", "25"),
        ("price_to_earnings(1, 10**7)", "price_to_earnings(price=1, earnings=10 ** 7)", "0.0000001"),
    ],
)
def test_a_call_is_read_and_run(reply, code, output):
    call = find_call(reply, ENTRIES)
    assert (call.code, run_call(call, ENTRIES)) == (code, (output, None))


def test_a_bad_call_says_why():
    assert find_call("None of them fits.", ENTRIES) is None
    assert "ZeroDivisionError" in run_call(find_call("operating_margin(1, 0)", ENTRIES)).error
    with pytest.raises(SyntaxError):
        find_call("operating_margin($3, 12)", ENTRIES)
