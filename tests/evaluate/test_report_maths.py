import gzip
import json
import random
import re
from xml.etree import ElementTree

import pytest
from markupsafe import escape

from metareason.evaluate.report.maths import typeset, typeset_answer
from support import shared


def outline(text):
    return re.sub(r"(?s)<math.*?</math>", "@", typeset(text))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Let $x$ be $5$.", "Let @ be @."),
        ("So $ x + 1 $ and $abc + abd = 1$ and $2x$.", "So @ and @ and @."),
        (r"Either \(a\) or \[b \\[2pt] c\] or $$d$$", "Either @ or@ or@"),
        (r"\begin{align*} a &= \begin{pmatrix} 1 \end{pmatrix} \\ &= c \end{align*}", "@"),
        (r"It is \boxed{\frac{1}{2}}.", "It is @."),
        (r"It costs $5, so $x = \$5$ or \$6.", "It costs $5, so @ or $6."),
        (r"$5 \text{ cents and more}$", "@"),
        ("```python\nprint('$x$' < y)\n```", "<pre>print(&#39;$x$&#39; &lt; y)</pre>"),
    ],
)
def test_formulas_are_found(text, shown):
    assert outline(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $10",
        "$5-$10",
        "$4 * 9 = $36",
        r"$4 \times 9 = $36",
        "5$ and 10$",
        "5$ + 10$ = 15$",
        "$5 + $x, or $6 for apples ($y)",
        "2+3=$<<2+3=5>>5 and 5+1=$<<5+1=6>>6",
        "Set $HOME and then $PATH",
        "$.50 each, or $ 3",
        "`$x$`",
        r"$\frac{1}$ \(x^\) \[ unclosed",
        r"$\newcommand{\a}{\a\a}\a$",
        r"$\href{javascript:alert(1)}{x}$",
        "$<b>x</b>$ **bold** &amp;",
        "$" + "{" * 1400 + "}" * 1400 + "$",
        r"\( \[ \boxed{ [asy] \begin{align} " * 3000,
    ],
    ids=lambda text: text[:30],
)
def test_prices_markup_and_broken_formulas_stay_as_written(text):
    assert typeset(text) == escape(text)


def test_a_formula_brings_no_markup_of_its_own():
    shown = typeset(r"""$\text{<img src=x>} \color{red" onclick="x}{a} \hspace{9999em} < 50% + y$""")
    assert "&lt;img" in shown
    assert "<mi>y</mi>" in shown
    assert not re.search("<img|onclick|9999", shown)


def test_the_power_of_a_matrix_has_one_base():
    power = ElementTree.fromstring(typeset(r"$\begin{vmatrix} a \end{vmatrix}^2$")).find(".//msup")
    assert [part.tag for part in power] == ["mrow", "mn"]


def test_an_answer_needs_no_dollars():
    assert "<mfrac>" in typeset_answer(r"\frac{1}{2}")
    assert [typeset_answer(plain) for plain in ("007", "$5", "snake_case", r"\$5")] == ["007", "$5", "snake_case", "$5"]


@pytest.mark.parametrize(
    "latex",
    ["2^(2(n+1))", "x_1^10", "2^10", "2^ 10", "2^-3", r"e^-\pi", "4^0.5", "a_(n+1)", "a_10", r"\pi^10", r"\unknown{x}"],
)
def test_a_formula_that_tex_would_misread_stays_as_written(latex):
    assert typeset_answer(latex) == latex
    for marked in (f"${latex}$", rf"\({latex}\)", rf"\[{latex}\]", rf"\boxed{{{latex}}}"):
        assert typeset(marked) == marked


@pytest.mark.parametrize(
    ("latex", "raised"),
    [("2^{10}", "10"), ("x_1^{10}", "10"), ("2^{2(n+1)}", "2(n+1)"), (r"\pi^2y", "2"), (r"\pi^-", "−")],
)
def test_a_clear_exponent_is_raised_whole(latex, raised):
    for shown in (typeset(f"${latex}$"), typeset_answer(latex)):
        (power,) = (each for each in ElementTree.fromstring(shown).iter() if each.tag in ("msup", "msubsup"))
        assert "".join(power[-1].itertext()) == raised


def test_only_what_is_marked_is_typeset_in_working():
    assert outline(r"1. 3 \times 4 = 2^3, and so $\frac{1}{2}$.") == r"1. 3 \times 4 = 2^3, and so @."


@pytest.mark.parametrize("answer", [r"2 1/2 \times 3", r"\pi or more", r"C:\users\me", "12 cm^2", "e^2x", "a ^ b"])
def test_an_answer_that_may_not_be_latex_stays_as_written(answer):
    assert typeset_answer(answer) == answer


def test_any_working_gives_only_text_and_mathml():
    pieces = [*"^_{}()<>&$ \n.a2-", "<b>", " word ", r"\frac", r"\text{", r"\times", "\\"]
    draw = random.Random(0)
    for _ in range(1000):
        shown = typeset("".join(draw.choices(pieces, k=12)))
        assert all(element.tag.startswith("m") for element in ElementTree.fromstring(f"<main>{shown}</main>").iter())


def problems(path, column):
    with gzip.open(shared(f"data/{path}"), "rt", encoding="utf-8") as file:
        return [json.loads(line)[column] for line in file]


def test_no_price_in_gsm8k_is_taken_for_a_formula():
    assert [text for text in problems("gsm8k/test.jsonl.gz", "question") if "<math" in typeset(text)] == []


def test_nearly_all_of_math500_is_typeset():
    outside = [
        re.sub(r"(?s)<pre>.*?</pre>", "", outline(text)) for text in problems("math500/test.jsonl.gz", "problem")
    ]
    assert sum(bool(re.search(r"\$(?!\d)|\\[a-z]{2}", text)) for text in outside) <= 4
