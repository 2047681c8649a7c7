import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics import Grade, MathTask, equivalent
from support import shared

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)

# One case a line: the gold, then answers that are equal to it, then after " != " answers that are not.
CASES = r"""
$70,000 == 70000 == 70,000.00 dollars == \$70{,}000 == 70 thousand == 7e4 != 70 != 70,000 cents != €70,000
\frac{1}{2^{99}} == 2^{-99} == 2**-99 != \frac{1}{2^{98}} != 0
\frac{1}{3} == 0.\overline{3} == one third == ⅓ == 0.3333333333333333 == \tfrac13 == {1\over3} != 0.33 != 0.333333 != 13
-2\frac{1}{4} == -2 1/4 == -2.25 == -\frac94 == \frac{-9}{4} == −2¼ != -1.75 != -1/2
n=1,2,3 == 3, 2, 1 == n = 1, n = 2 or n = 3 == \{1,2,3\} == n \in \{1,2,3\} != n=2,3,4 != 3 != 123 != 1,2,3,4
\pm 2021 == 2021, -2021 == +/-2021 != 2021 != -2021
\frac{-1 \pm \sqrt{5}}{2} == \frac{\sqrt5-1}{2}, -\frac{1+\sqrt5}{2} != \frac{1 \pm \sqrt{5}}{2}
(\pm 1, 0) == (1,0), (-1,0) != (1,0) != (0, \pm 1)
101_2 == 101_{2} == 101₂ == 101 (base 2) == 101_{\text{two}} == 0b101 != 101_3 != 110_2
2A_{16} == \text{2A}_{16} == 0x2A != 2B_{16} != 2A_{12}
5 m == 5 meters == 5 == 500 cm == 5\,\mathrm{m} == 5m != 5 cm != 5 kg != 5 m^2 != 5 m/s != 5cm
12 \text{ cm}^2 == 12 square centimeters == 12 cm² == 12 sq. cm != 12 cm != 12 \text{ m}^2
60 mph == 60 miles per hour == 60 mi/h != 60 km/h != 60 miles
2 hours == 120 minutes == 2 hrs == two hours != 2 minutes != 2 days
200 minutes == 3 hours and 20 minutes != 3 hours and 2 minutes
20^\circ C == 20 degrees Celsius == 20 == 20°C != 20°F
7 apples == 7 == seven != 7 pears != 7 or 8 != more than 7 != at least 7 != not 7 != 7 hundred != 7!
\$0.65 == 65 cents == .65 == 65¢ != 65 != 65 dollars
12.5\% == 1/8 == 12.5 == 12\frac{1}{2}\% == 0.125 != 1.25 != 0.125\%
33\frac{1}{3}\% == \frac{1}{3} == \frac{100}{3}\% != 33\% != 0.33
30^\circ == 30 == \frac{\pi}{6} == 30° == 30^o == \pi/6 \text{ radians} != 30\pi != 30\% != \frac{\pi}{3} != -30^\circ
\frac{\pi}{4} == 45^\circ == pi/4 == 0.25\pi != 0.785 != 45 != \frac{1}{4}
(1,2) == (1.0, 4/2) == x=1, y=2 == (x,y)=(1,2) == \langle 1,2 \rangle != (2,1) != \{1,2\} != [1,2] != (1,2,0) != 12
(1,200) == (1, 200) != 1200
\{1,2\} == \{2,1\} == 2 and 1 == {1, 2} != \{1\} != \{1,2,3\} != (1,2) != [1,2]
\{(1,2),(3,4)\} == (3,4), (1,2) != \{(2,1),(4,3)\} != \{1,2,3,4\}
\{\{1,2\},\{3\}\} == \{\{3\},\{2,1\}\} != \{\{1\},\{2,3\}\} != \{1,2,3\}
1, 1, 2 == 2, 1, 1 != 1, 2, 2
\emptyset == \{\} == no solution == There are no real solutions == None != 0 != \{0\}
[2.5, \infty) == x \ge \frac{5}{2} == 2.5 <= x == [5/2, oo) == \{x \mid x \geq 2.5\} != x > 2.5 != x \le 2.5 != 2.5
(-\infty,1) \cup (3,\infty) == x < 1 \text{ or } x > 3 == (-inf, 1) U (3, inf) != 1 < x < 3
(-\infty,1) \cup (3,\infty) != (3,\infty) != x \le 1 or x > 3
(-\infty,2) \cup (2,\infty) == x \neq 2 == \mathbb{R} \setminus \{2\} != \mathbb{R} != 2 != x \ne 3
(-\infty,\infty) == \mathbb{R} == all real numbers != (0,\infty)
[-1, 1] == -1 \le x \le 1 == 1 \geq x \geq -1 == x \in [-1,1] != (-1,1) != [-1,1) != -1, 1
\begin{pmatrix} 1/2 & 0 \\ 0 & 1 \end{pmatrix} == [[0.5, 0], [0, 1]] == Matrix([[1/2, 0], [0, 1]])
[[0.5, 0], [0, 1]] == \frac12 \begin{bmatrix}1&0\\0&2\end{bmatrix} != (0.5,0,0,1) != 1/2
\begin{pmatrix} 1 \\ -2 \end{pmatrix} == (1,-2) == [1, -2] == (1,-2)^T != (-2,1)
(1,-2) == -\begin{pmatrix}-1\\2\end{pmatrix} != \begin{pmatrix}1\\2\end{pmatrix}
1+i == \sqrt{2}e^{i\pi/4} == i + 1 == 1 + I == (1+1j) == 1+\sqrt{-1} != 1-i != 1 != 2
-1 == i^2 == e^{i\pi} == \cos\pi == negative one == \sqrt[3]{-1} != 1 != i
4:30 \text{ p.m.} == 16:30 == 4:30pm == 4:30 != 4:30 am != 2:15 pm != 4:03 pm
4:30 != 2:15
3:4 == 3/4 == 6:8 != 4:3
1:2:3 == 2:4:6 != 3:2:1
y = 2x + 3 == 2x + 3 == y - 3 = 2x == 2x - y + 3 = 0 == f(x) = 3 + 2x != y = 2x - 3 != x = 2y + 3 != 3 != y > 2x + 3
3x + 2y = 6 == 6x + 4y - 12 = 0 != 6 != 3x + 2y = 7 != 3x + 2y \le 6
x + y = 2z == 2z - y = x != 2z
\frac{x}{2} = \frac{y}{3} = z != \frac{x}{2} = \frac{y}{5} = z
3R^2 == AF^2+BF^2+CF^2=3R^2 != 3r^2
x = 5 == 5 == 5 = x == x=\frac{10}{2} != y = 5 != x > 5 != x \ne 5
25 == 5^2 == 20 + 5 = 25 == 025 == +25 == 25.0 == 25th != x^2 + y^2 = 25 != 2 5 != 25x != 25i != 2,5
|x| == \sqrt{x^2} == abs(x) != x
\gamma + 1 == 1 + \gamma != 1
0.5 == \sin(\pi/6) == \sin 30^\circ == \sqrt{0.25} == 2^{-1} == Rational(1, 2) == 4^{-0.5} == |-0.5| != \sin 30
-1.5 == -\sqrt{2.25} == \log_4(0.125) == \frac{-0.3}{0.2} == 1.5i^2 != \sqrt{2.25}
floor(n/2) == \left\lfloor \frac{n}{2} \right\rfloor == \lceil (n-1)/2 \rceil != ceil(n/2)
120 == factorial(5) == 5! == 1.2 \times 10^2 == 1.2(100) == 10C3 == C(10,3) == \frac{10!}{3!7!} != 5
40 \text{ W} == 40 == 40 watts == 0.04 kW != 40 \text{ kW} != 40 \text{ J}
ad-bc == -cb+da != ad+bc != ab-cd
\text{Circle} == a circle != a square
\frac16 == 0.1666... == 0.1\overline{6} != 0.1666 != 0.16...
\ln 8 == 3\ln 2 == ln(8) != \log_2 8 != 2.079
3 == \log_2 8 == log2(8) == \lfloor \pi \rfloor == \binom{3}{1} == \frac{6}{2} != 1 2 != \pi != 3.0000001
15 == 5!! == 3(5) == (3)(5) == 30(\frac{1}{2}) == \frac{1}{3}(30)(1.5) == 3 \times 5 != 8
\infty == +\infty == infinity != -\infty != 0
C(n+1, 2m+1) == \binom{n+1}{2m+1} == \frac{(n+1)!}{(2m+1)!(n-2m)!} == {n+1 \choose 2m+1}
C(n+1, 2m+1) == ^{n+1}C_{2m+1} != \binom{n}{2m+1} != C(n+1, 2m)
2^floor(n/2)*floor(n/2)! == \lfloor n/2 \rfloor! \cdot 2^{\lfloor n/2\rfloor} != 2^{n/2} (n/2)!
sum_(i=1)^n i^2, or equivalently n(n+1)(2n+1)/6 == \frac{2n^3+3n^2+n}{6} == \sum_{k=1}^n k^2 != n^2 != 1
sum_(k=1)^n 1/k == \sum_{i=1}^{n} \frac{1}{i} != 1/n
(20*10^15-2)/17, or equivalently 1176470588235294 == 1,176,470,588,235,294 != 1176470588235295
5/14, or approximately 35.7% == \frac{5}{14} == 35.7\% != 0.36
((-1)^(n+1)+n+1)/(n+2) (i.e., 1 if for odd n, and n/(n+2) for even n) == \frac{n+1-(-1)^n}{n+2} != 1 != \frac{n}{n+2}
a(1±sqrt(2)), a(1±sqrt(5))/2 == a \pm a\sqrt2, \frac{a \pm a\sqrt5}{2} != a(1 \pm \sqrt2)
(x=1, y=2) and (x=2, y=1) == (2,1), (1,2) != (1,2)
x=y=0 == (0,0) == x = 0, y = 0 != (0,1)
f(x)=0 or f(x)=1 == 0, 1 != f(x)=0
-3 is the only possible value == -3 != 3
999 (i.e., all except for one value) == 999 != 1
0 pairs == 0 == no solution != 1
0 != no solution != No
n times == n != 2n
At least 1 number == 1 == at least one != 2
Exactly one sequence == 1 != 2
Infinitely many solutions == infinitely many == \infty != no solution
The limit exists and is equal to (1+sqrt(4a+1))/2 == \frac{1+\sqrt{1+4a}}{2} != \frac{1-\sqrt{1+4a}}{2}
No positive integer solutions == none == No != (1,1) != Yes
It is not possible == No == impossible != Yes
Yes, and the sequence is 1/2^3, 1/2^6, 1/2^9, ... == yes != no
Monotonically increasing == increasing != decreasing != not monotonically increasing
x(n)<y(n-1) for all n≥3 == x(n) < y(n-1) != x(n) > y(n-1) != x(n) < y(n-1) for all n≥4
080 or 081 (both were accepted) == 80 == 81 == 081 != 82
080 or 081 == 80 == 81 != 8081
80 != 80 or 81 != 080 or 081
\text{no} == No. == false != on != yes
True == yes == \text{true} != False
\text{Evelyn} == evelyn == **Evelyn** != Eve != Evelyn or Carla
\text{odd} == Odd != dod != even
\text{Monday, Friday} == Friday and Monday != Monday
\text{(C)} == C == (C) == c == Option C == \textbf{(C) } 12 != (B) != C or D
""".strip().splitlines()


@pytest.mark.parametrize("case", CASES)
def test_equal_and_unequal_answers(case):
    same, *unequal = case.split(" != ")
    gold, *equal = same.split(" == ")
    wrongly_rejected = [answer for answer in [gold, *equal] if not equivalent(gold, answer)]
    wrongly_accepted = [answer for answer in unequal if equivalent(gold, answer)]
    assert (wrongly_rejected, wrongly_accepted) == ([], [])


def test_the_grading_cases():
    rows = map(json.loads, shared("cases/grading.jsonl").read_text(encoding="utf-8").splitlines())
    assert [row for row in rows if equivalent(row["gold"], row["answer"]) != row["equal"]] == []


def test_answers_need_not_be_text():
    assert equivalent(18, 18.0) and equivalent(Fraction(1, 4), 0.25) and equivalent("0.3", 0.1 + 0.2)
    assert equivalent(0, "0") and not equivalent(None, None) and not equivalent(float("nan"), float("nan"))


@pytest.mark.parametrize(
    ("gold", "answer", "verdict"),
    [
        ("5", "6", Grade.WRONG),
        ("5", r"\frac{1}{", Grade.UNGRADABLE),
        ("5", "1/0", Grade.WRONG),
        ("5", None, Grade.NO_ANSWER),
        ("5", r"\text{ }", Grade.NO_ANSWER),
        ("", "5", Grade.UNGRADABLE),
        ("5", "1+" * 5000 + "1", Grade.UNGRADABLE),
        ("5", "5^{5^{5^{5^5}}}", Grade.UNGRADABLE),
        ("5", "(10^{9})!", Grade.UNGRADABLE),
        ("5", r"\binom{10^{9}}{10^{8}}", Grade.UNGRADABLE),  # Only the limit on time stops this one.
        ("5^{5^{5^{5^5}}}", "5^{5^{5^{5^5}}}", Grade.RIGHT),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_answer_that_cannot_be_graded_is_not_called_wrong_and_spoils_nothing(gold, answer, verdict):
    assert MathTask().grade(gold, answer) is verdict
    fresh = len(str(answer)) + 2  # A pair that no earlier test has left in the cache.
    assert equivalent(rf"\sqrt{{{4 * fresh}}}", rf"2\sqrt{{{fresh}}}")


def test_an_answer_is_never_run_as_code(tmp_path):
    trace = tmp_path / "ran"
    code = f"__import__('pathlib').Path('{trace}').touch()"
    assert not any(equivalent("x+1", answer) for answer in (code, rf"\text{{{code}}}+x", f"x_{{{code}}}"))
    assert not trace.exists()


def test_threads_get_their_own_verdicts():
    pairs = [(f"(x+{n})^2", f"x^2+{2 * n}x+{n * n + n % 2}") for n in range(2, 26)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda pair: equivalent(*pair), pairs)) == [True, False] * 12


def test_a_script_needs_no_main_guard_and_may_use_a_running_event_loop(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('A file in the working directory was imported.')")
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts" / "grade.py").write_text(
        "import asyncio\n"
        "from metareason.metrics import equivalent\n"
        "print('started')\n"
        "async def cell():\n"
        "    print(equivalent('sqrt(8)', '2*sqrt(2)'), await asyncio.to_thread(equivalent, 'sqrt(8)', 'sqrt(2)'))\n"
        "asyncio.run(cell())\n"
    )
    done = subprocess.run([sys.executable, "scripts/grade.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started\nTrue False\n", "")


@st.composite
def spelled(draw):
    value = draw(st.fractions(-50, 50, max_denominator=6))
    scale = draw(st.integers(1, 4))
    top, bottom = value.numerator * scale, value.denominator * scale
    form = draw(st.sampled_from(["{}/{}", r"\frac{{{}}}{{{}}}", r"$\dfrac{{{}}}{{{}}}$", "x = {}/{}", "{}/{} apples"]))
    return value, form.format(top, bottom)


@seeded
@given(spelled(), spelled())
def test_fractions_are_equal_when_their_values_are(a, b):
    assert equivalent(str(a[0]), a[1])
    assert equivalent(a[1], b[1]) == equivalent(b[1], a[1]) == (a[0] == b[0])


@seeded
@given(st.lists(st.integers(-99, 99), min_size=2, max_size=5, unique=True), st.randoms(use_true_random=False))
def test_order_matters_in_a_tuple_and_not_in_a_list(items, random):
    a, b = (", ".join(map(str, order)) for order in (items, random.sample(items, len(items))))
    assert equivalent(a, b) and not equivalent(a, a.partition(", ")[2])
    assert equivalent(f"({a})", f"({b})") == (a == b)


def _combined(parts):
    (a, x), (b, y), form = parts
    value = {"({})({})": a * b, "({})+({})": a + b, "({}) - ({})": a - b}.get(form)
    return (a / (b * b + 1) if value is None else value), form.format(x, y)


leaves = st.integers(0, 99).flatmap(lambda n: st.sampled_from([(Fraction(n), str(n)), (Fraction(n, 10), str(n / 10))]))
forms = st.sampled_from(["({})({})", "({})+({})", "({}) - ({})", r"\frac{{{}}}{{({})^2+1}}"])
expressions = st.recursive(leaves, lambda inner: st.tuples(inner, inner, forms).map(_combined), max_leaves=5)


@settings(seeded, max_examples=60)
@given(expressions)
def test_an_expression_equals_its_exact_value_and_nothing_near_it(expression):
    value, text = expression
    assert equivalent(value, text) and not equivalent(value + Fraction(1, 10**30), text)


_PIECES = [
    *"$\\{}()[]=<>,.:*^_-+/|&±%! 012xi",
    "\\frac",
    "\\sqrt",
    "\\text{",
    "\\cup",
    "\\infty",
    " or ",
    " cm",
    "\\\\",
]
noise = st.lists(st.sampled_from(_PIECES) | st.text(max_size=2), max_size=10).map("".join)


@seeded
@given(noise, noise)
def test_any_two_texts_get_a_verdict(a, b):
    assert MathTask().grade(a, b) in Grade
    assert MathTask().grade(a, a) in (Grade.RIGHT, Grade.NO_ANSWER)
