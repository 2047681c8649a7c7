from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics import check_arithmetic

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def verdicts(text):
    return [claim.holds for claim in check_arithmetic(text)]


@pytest.mark.parametrize(
    ("template", "right", "wrong"),
    [
        ("7 - -7 * 4 = {}", "35", "21"),
        ("-2^2 + 1 = {}", "-3", "5"),
        ("2^3^2 = {}", "512", "64"),
        ("2**10 = {}", "1,024", "1,000"),
        ("12 × 3 − 4 ÷ 2 = {}", "34", "16"),
        ("0.1 + 0.2 = {}", "0.3", "0.4"),
        ("99999999999999999999 + 2 = {}", "100000000000000000001", "100000000000000000000"),
        ("3 boxes * $4 per box = ${}", "12", "14"),
        ("5 x 12 hours = {} hours", "60", "50"),
        ("495 students * $15/student = ${}.", "7425", "7455"),
        ("100 (first day) + 150 (second day) = {}", "250", "200"),
        ("3 apples + 4 oranges = {} fruits", "7", "8"),
        ("$4.20 + $9.45 + $1.35 = ${}", "15.00", "14.99"),
        ("20% of 50 = {}", "10", "15"),
        ("So 20 percent of $50 is ${}.", "10", "15"),
        ("1/3 of 90 is {}", "30", "20"),
        ("He eats 1/3 of 90, which is {} sweets.", "30", "20"),
        ("Half of 90 is {}.", "45", "40"),
        ("6 times 7 equals {}", "42", "48"),
        ("84 divided by 7 is {}.", "12", "14"),
        ("2 1/2 + 1 = {}", "3.5", "4.5"),
        ("10 / 3 = {}", "3.33", "3.43"),
        ("2 / 3 = {}", "0.66", "0.76"),
        ("18.75 + 21.43 ≈ {}", "40.18", "39.18"),
        ("1 / 4 = {}%", "25", "20"),
        ("17 / 5 = 3 remainder {}", "2", "1"),
        ("-161 / 13 = -12 remainder {}", "-5", "-4"),
        ("$12 / 4 people = ${} per person", "3", "4"),
        ("60 miles / 2 hours = {} miles per hour", "30", "20"),
        ("He works for 5 * 8 hours = {} hours", "40", "45"),
        ("17 ÷ 5 = 3 R {}", "2", "3"),
        ("She has <<3*4={}>> eggs", "12", "13"),
        ("**Total:** 3 + 4 = **{}**", "7", "8"),
        ("3 + 4 = {} (since 2 were lost)", "7", "8"),
        (r"$\frac{{1}}{{2}} + \frac{{1}}{{3}} = \frac{{{}}}{{6}}$", "5", "2"),
        (r"\[ \binom{{5}}{{2}} \cdot 3! = \boxed{{{}}} \]", "60", "30"),
        (r"\(\sqrt{{49}} \times 2 \text{{ cm}} = {} \text{{ cm}}\)", "14", "16"),
        ("Total = 3 + 4\r\n= {}", "7", "8"),
    ],
)
def test_right_values_hold_and_wrong_ones_do_not(template, right, wrong):
    assert verdicts(template.format(right)) == [True]
    assert verdicts(template.format(wrong)) == [False]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "x + 3 * 4 = 20",
        "3 + 4 = 2x",
        "f(2) + 3 = 9",
        "1 / 0 = 5",
        r"\sqrt{2} + 1 = 2.41",
        "2 hours * 3 = 360 minutes",
        "1 hour + 30 minutes = 90 minutes",
        "3 boxes full of pencils + 2 loose pencils = 26 pencils",
        "$10.00 (25% fee) + $3.00 (delivery) = $13.00",
        "The price for the 2 x 4 boards = $10",
        "Funding for month 5 * 2 = 300",
        "Day 2 = 3 + 4",
        "1/2 inch = 20 miles",
        "50 + 10% = 55",
        "6 / 2/3 = 9",
        "0.33 * 300 = 100",
        "Half of 6 + 4 = 5",
        "He ate 3/4, which is 15 sweets.",
        "Twice 3 + 4 = 14",
        "The largest odd factor of 5! is 15.",
        r"7 + 8 = 3 \pmod{12}",
        "Working modulo 12, we get 7 + 8 = 3.",
        "In base 8, 7 + 1 = 10.",
        "Then 2 + 3 = 6, which is false.",
        "Check whether 2 + 3 = 6.",
        "2 + 2 != 5",
        "2 + 2 <= 5",
    ],
)
def test_doubtful_claims_are_left_out(text):
    assert verdicts(text) == []


def test_an_equals_sign_that_means_and_then_is_no_mistake():
    assert verdicts("3 + 4 = 7 * 2 = 14") == [True]


def test_each_link_of_a_chain_has_its_place_and_value():
    text = "So x = 2 * (3 + 4) = 2 * 7 = 15."
    first, second = check_arithmetic(text)
    assert (first.text, first.holds, first.value) == ("2 * (3 + 4) = 2 * 7", True, 14)
    assert (text[second.start : second.end], second.holds, second.value) == ("2 * 7 = 15", False, 14)


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9^9 = 1",
        "5^{5^{5^{5^5}}} = 1",
        "99999999! = 1",
        "9" * 9000 + " + 1 = 2",
        "(" * 190 + "1 + 1" + ")" * 190 + " = 3",
        "1 + " * 20000 + "1 = 3",
        "1 + 1 = 3. " * 10000,
        "=" * 99999,
    ],
    ids=range(8),
)
def test_huge_input_is_left_out(text):
    assert verdicts(text) == []


def test_other_types_are_refused():
    with pytest.raises(TypeError, match="needs a string"):
        check_arithmetic(None)


def test_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(verdicts, ["3 + 4 = 7. 2 * 2 = 5."] * 20)) == [[True, False]] * 20


def combine(parts):
    (left, a), sign, (right, b) = parts
    return f"({left} {sign} {right})", {"+": a + b, "-": a - b, "*": a * b}[sign]


numbers = st.integers(-999, 999).map(lambda n: (str(n), n))
terms = st.recursive(numbers, lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(combine), max_leaves=5)


@quick
@given(st.tuples(terms, st.sampled_from("+-*"), terms).map(combine), st.integers(-9, 9))
def test_whole_number_claims_are_judged_exactly(expression, error):
    text, value = expression
    (claim,) = check_arithmetic(f"We get {text} = {value + error}.")
    assert (claim.holds, claim.value) == (error == 0, value)


@quick
@given(st.integers(1, 9999), st.integers(1, 999), st.integers(1, 6))
def test_rounded_quotients_hold(top, bottom, places):
    (claim,) = check_arithmetic(f"{top} / {bottom} = {top / bottom:.{places}f}")
    assert (claim.holds, claim.value) == (True, Fraction(top, bottom))


PIECES = r"1 0 25 3.5 1,000 1e9 ½ ² ٣ ① + - * / ^ ! % ( ) { } = = = ≈ $ \frac \sqrt \text{ x of is hours remainder , ."


@quick
@given(st.lists(st.sampled_from([*PIECES.split(), " ", " ", "\n"]) | st.characters(), max_size=25).map("".join))
def test_any_text_gives_claims_that_stand_where_they_say(text):
    for claim in check_arithmetic(text):
        assert text[claim.start : claim.end] == claim.text
        assert claim.start < claim.result_start < claim.end
