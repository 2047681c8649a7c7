import gzip
import json
import random
import re
from xml.etree import ElementTree

import pytest
from markupsafe import escape

from metareason.evaluate.report.maths import typeset, typeset_answer, typeset_working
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
    ("latex", "raised"),
    [
        ("2^10", ["10"]),
        ("2^-3 + 4^0.5", ["−3", "0.5"]),
        ("2^(n+1)", ["n+1"]),
        ("x^2y", ["2"]),
        ("2^23^35", ["2", "3"]),
        (r"\sin^22x", ["2"]),
    ],
)
def test_an_exponent_is_raised_as_it_was_meant(latex, raised):
    for shown in (typeset(f"${latex}$"), typeset_answer(latex), typeset_working(latex)):
        assert ["".join(power[1].itertext()) for power in ElementTree.fromstring(shown).iter("msup")] == raised


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r"\frac{3}{4} \times 8 = 5 is wrong: it comes to \frac{12}{2}.", "@ is wrong: it comes to @."),
        (r"- It's a 3 \times 4 grid, so **2^12** ways (or $x$)", "- It&#39;s a @ grid, so **@** ways (or @)"),
        (r"5 \text{ m} \cdot 2, and <b>", "@, and &lt;b&gt;"),
        *((plain, plain) for plain in ["6 * 7 = 42", r"C:\users\me", r"\frac{1 over two}", "12 cm^2", "a ^ b"]),
    ],
)
def test_working_needs_no_dollars(text, shown):
    assert re.sub(r"(?s)<math.*?</math>", "@", typeset_working(text)) == shown


def test_any_working_gives_only_text_and_mathml():
    pieces = [*"^_{}()<>&$ \n.a2-", "<b>", " word ", r"\frac", r"\text{", r"\times", "\\"]
    draw = random.Random(0)
    for _ in range(1000):
        shown = typeset_working("".join(draw.choices(pieces, k=12)))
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
    assert sum(bool(re.search(r"\$(?!\d)|\\[a-z]{2}", text)) for text in outside) <= 3
