import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics import equivalent, extract_answer
from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.answers.replies import strip_thinking

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("The total is $29.00.", "29"),
        ("Therefore, she has 18 eggs left after 3 days.", "18"),
        ("The answer is: $18 per day", "18"),
        ("She sells 9.\n#### 18", "18"),
        ("#### 1,250\n\nI hope that helps with question 2!", "1250"),
        ("9 * 2 = <<9*2=18>>18\nA: 18", "18"),
        ("Therefore, Josh made a profit of $70,000.", "70000"),
        ("So, 300 more cars came during the play.", "300"),
        ("So, 313.9 + 12.6 = 326.5.", "326.5"),
        ("(50/100) * 144 = 72 guests from Jay's family.\n\nThe answer is N.", "72"),
        ("Mike is 10 inches taller than Mark. The answer is M.", "10"),
        ("Let B be Ben's age. B = 12.\nThe answer is B.", "12"),
        ("He needs 960 square feet to cover all 3 walls. The answer is <number>.", "960"),
        ("So, John uses 40 gallons of water in those 4 weeks.", "40"),
        ("In 5 years, Tom will be 23 years old.", "23"),
        ("Tom will be 23 years old in 5 years.", "23"),
        ("It takes 6 hours to paint 4 rooms.", "6"),
        ("She needs to buy 7 packs to feed 20 guests.", "7"),
        ("It costs $45 to buy 3 shirts.", "45"),
        ("The total cost of 3 shirts and 2 hats is $61.", "61"),
        ("The cost after a 20% discount is $64.", "64"),
        ("After 3 days, she is left with 12 apples.", "12"),
        ("She earns $120 if she works 8 hours.", "120"),
        ("He has 14 marbles, which is 3 more than Ann.", "14"),
        ("The farm has 42 animals (30 cows and 12 pigs).", "42"),
        ("She has 5 red and 7 blue pens, for a total of 12 pens.", "12"),
        ("There are 15 students who scored above 90.", "15"),
        ("He passed 12 out of 20 tests.", "12"),
        ("The mean is 3.14, rounded to 2 decimal places.", "3.14"),
        ("She will have read 90 pages by day 5.", "90"),
        ("Ann pays **$36** and Bob pays $4 less.", "36"),
        ("So she pays $36.\nLet me know if you need 1 more example!", "36"),
        ("So she pays $36.\n\nNote: this assumes 4 weeks a month.", "36"),
        ("2 + 3 = 5.\nSo, she has five cats.", "5"),
        ("The temperature falls to -3 degrees.", "-3"),
        ("The loss is -$5.", "-5"),
        ("The answer is 150 + 60 = 210.", "210"),
        ("The answer is 23, we are sure.", "23"),
        ("The answer is 18 because 9 * 2 = 18 and 3 are left.", "18"),
        ("**Final Answer:** 42", "42"),
        ("### Final answer\n\n**42**", "42"),
        ("<answer>42</answer>", "42"),
        ("The final answer is:\n\\[\n42\n\\]", "42"),
        ("Final Answer: The final answer is $42$. I hope it is correct.", "42"),
        ("The answer is 3. Wait, that is wrong. The answer is 4.", "4"),
        (r"\boxed{3} wait \boxed{4}", "4"),
        ("\\boxed{3}\nNo: the answer is 4.", "4"),
        (r"\boxed{3}. So the answer is correct.", "3"),
        (r"So \boxed{7}, and I put it in \boxed{}.", "7"),
        (r"\boxed{7}, or is it \boxed{\frac{1", "7"),
        (r"$\boxed{\frac{1}{\sqrt{2}}}$", r"\frac{1}{\sqrt{2}}"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"\boxed 5", "5"),
        (r"<think>\boxed{3}</think>It is 4.", "4"),
        ("the answer is 3</think>\n4", "4"),
        ("Therefore, the correct option is (C) Plane.", "C"),
        ("Of 4 options, one fits. The answer is B.", "B"),
        ("We turn 90 degrees.\nTherefore, the skater is facing East.", "East"),
        ("It is 7.\nSo the solution is correct.", "7"),
        ("The answer is yes, since 4 is even.", "yes"),
        ("The answer is 5.\r\n", "5"),
        ("The total is $5.\nThere are no discounts.", "5"),
        ("The cost is $5 each, so she pays $20.", "20"),
        ("So the result is $.25$.", ".25"),
        ("Try n = 3.\nThe answer is: the sequence is not periodic.", "the sequence is not periodic"),
        ("She has 9 * 2 = 18.\nThe answer is the total number of eggs.", "18"),
        ("There are 239 strings of length 6.", "239"),
        ("The grade closest to 135% is the 12th grade.", "12"),
        ("The smallest value of (a+b)^2/(ab) for a, b > 0 is 4, achieved when a = b = 1.", "4"),
        ("The limit of 1/2 + ... + 1/2^n as n approaches infinity is 1.", "1"),
        ("The number of diagonals is given by (n^2 - 3n)/2.", "(n^2 - 3n)/2"),
        ("It is not possible to label the 12 edges.", "No"),
    ],
)
def test_the_answer_is_found(text, answer):
    assert extract_answer(text) == answer


@pytest.mark.parametrize(
    ("text", "gold"),
    [
        (r"The roots are $\boxed{1}$ and $\boxed{2}$.", "2, 1"),
        ("The roots are 2, 3 and 5.", "2, 3, 5"),
        ("So the solutions are $x = 1$ and $x = -2$.", "-2, 1"),
        ("Therefore x = 3 or x = -3.", r"\pm 3"),
        ("So we have x = 3 and y = 4.", "(3, 4)"),
        ("Thus the vertex is (2, -3).", "(2,-3)"),
        ("Thus the range is [0, 5).", "[0,5)"),
        ("Thus the product is 3 + 4i.", "3+4i"),
        ("Thus the side is 2*sqrt(3) cm long.", r"2\sqrt3"),
        ("Thus the area is 9π square units.", r"9\pi"),
        ("Thus the angle is pi/4.", r"\frac{\pi}{4}"),
        ("Thus she walks 2 1/2 miles.", "2.5"),
        ("Thus the ratio is 3:4.", "3:4"),
        ("Thus the mass is 3.2 x 10^5 kg.", "320000"),
        ("Thus the town has 2.5 million people.", "2500000"),
        ("Thus she arrives at 4:30 p.m.", r"4:30 \text{ PM}"),
        ("Thus the chance is 25%.", "1/4"),
        (r"We multiply by $\sqrt{3}$, which gives us $\frac{\sqrt{3}}{3}$.", r"1/\sqrt3"),
        (r"So, $\frac{57}{160} = 0.35625$.", ".35625"),
        ("So the line is $y = 2x + 1$.", "y=2x+1"),
        ("Combine terms: $x^2 + 3x - x = x^2 + 2x$.", "x^2+2x"),
        (r"The answer is $x \in [1, 2)$.", "[1,2)"),
        ("The answer is C(n+1, 2m+1).", r"\binom{n+1}{2m+1}"),
        ("The answer is n(n+1)/2 for all n > 0.", r"\frac{n^2+n}{2}"),
        ("The answer is 5 cm.", "5 cm"),
        ("The answer is 3 hours and 20 minutes.", "200 minutes"),
        ("The answer is twenty-one.", "21"),
        ("We get 0 = 1.\nSo there are no real solutions.", "No solution"),
    ],
)
def test_an_answer_that_is_not_one_number_is_kept_whole(text, gold):
    assert equivalent(gold, extract_answer(text))


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        " \n",
        "I cannot solve this problem.",
        "We need to calculate this value.",
        "The answer is",
        "The answer is N.",
        r"\boxed{}",
        r"<think>The answer is \boxed{3}</think>",
        "<think>The answer is 3",
    ],
)
def test_no_answer_is_none(text):
    assert extract_answer(text) is None


def test_only_an_explicit_answer_is_stated():
    assert stated_answer("She has 18 eggs.") is None
    assert stated_answer("Hence...\nAnswer: **Paris, France**.") == "Paris, France"
    assert strip_thinking("<think>a</think> b <THINK>c") == "b"


_PIECES = [*"$\\{}()[]=,.:*^_-/ \n1x", "\\boxed{", "The answer is ", "#### ", "<think>", "</think>", "\\frac", " and "]
noise = st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=25).map("".join)


@seeded
@given(noise)
def test_any_text_gives_an_answer_or_none(text):
    answer = extract_answer(text)
    assert answer is None or answer.strip()


@seeded
@given(
    st.integers(-(10**9), 10**9),
    st.integers(),
    st.sampled_from([r"\boxed{{{}}}", "The answer is {}.", "#### {}", "Answer: **{:,}**", "So she has {:,} pens."]),
)
def test_the_last_answer_counts_and_thinking_does_not(last, other, form):
    text = f"{form.format(other)}\nLet me redo that.\n{form.format(last)}\n<think>\\boxed{{{other}}}</think>"
    assert extract_answer(text) == str(last)
