import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics import MathTask, symbolic
from metareason.metrics.checks.formulas import chains
from metareason.metrics.steps import StepCheck, check_algebra, check_step
from metareason.runtime.errors import MetareasonError


@pytest.mark.parametrize(
    ("template", "right", "wrong"),
    [
        ("Expanding, (x + 3)^2 = x^2 + {}.", "6x + 9", "9"),
        ("Expand $(x+3)^2$.\n(x + 3)^2 = x^2 + {}", "6x + 9", "9"),
        ("Expanding gives $(a + b)^2 = a^2 + {}b^2$.", "2ab + ", ""),
        ("This factors as $t^2 - 5t + 6 = (t - 2)(t {} 3)$.", "-", "+"),
        ("Distribute: 3(2y - 4) = 6y - {}", "12", "4"),
        (r"Simplifying, \(\frac{{x^2 - 9}}{{x - 3}} = x {} 3\).", "+", "-"),
        (r"Simplifying, \[ f(x) = 2(x + 1) + 3x = {}x + 2 \]", "5", "6"),
        ("\\begin{{align*}} y &= (n + 1)(n - 4) \\\\\n&= n^2 - {}n - 4 \\end{{align*}}", "3", "5"),
        ("3x + 5 = 20\n3x = {}", "15", "25"),
        (r"$5k = 35$, so $k = {}$.", "7", "6"),
        ("We have 3x = 10, so x = {}.", "3.33", "3.5"),
        ("From x^2 - 7x + 10 = 0 we get x = 2 or x = {}.", "5", "-5"),
        ("$a + 2b = 7$. Rearranging gives $a = 7 {} 2b$.", "-", "+"),
        ("At $x = 3$, $x^2 + 1 = {}$.", "10", "7"),
        ("Substituting x = 2 into x^3 - x gives {}.", "6", "4"),
        ("So $x = {}$ is a root of $x^2 - x - 6 = 0$.", "3", "2"),
        (r"$\sqrt{{72}} = {}\sqrt{{2}}$", "6", "8"),
        (r"$\sqrt[3]{{64}} = {}$", "4", "8"),
        (r"$\sqrt{{2}} \approx {}$", "1.41", "1.73"),
        (r"$\gcd(84, 36) = {}$", "12", "6"),
        ("lcm(4, 6) = {}", "12", "24"),
        ("The greatest common divisor of 84 and 36 is {}.", "12", "6"),
        ("The remainder when 100 is divided by 7 is {}.", "2", "3"),
        (r"$2^{{10}} \equiv {} \pmod{{7}}$", "2", "4"),
        ("100 mod 7 = {}", "2", "3"),
        ("C(10, 3) = {}", "120", "720"),
        (r"$\sum_{{k=1}}^{{10}} k^2 = {}$", "385", "285"),
        (r"$\sin 30^\circ = \frac{{1}}{{{}}}$", "2", "3"),
        (r"$\lfloor -2.5 \rfloor = {}$", "-3", "-2"),
        (r"$(1 + i)^2 = {}$", "2i", "2"),
    ],
)
def test_true_claims_are_proved_and_false_ones_refuted(template, right, wrong):
    assert check_step(template.format(right)) == StepCheck(True)
    check = check_step(template.format(wrong))
    assert (check.holds, check.complete) == (False, False)


def test_the_reason_is_the_counter_example():
    assert check_step("Expanding, (x + 3)^2 = x^2 + 9.").reason == (
        r"\((x + 3)^{2} = x^{2} + 9\) is wrong: at x = 2, the left side is 25 and the right side is 13."
    )
    assert MathTask().check_step("So x = 4.", ["2x + 1 = 6"]).reason == (
        "x = 4 does not follow from 2x + 1 = 6: x = 5/2 satisfies that, but not this."
    )


@pytest.mark.parametrize(
    "text",
    [
        "Solve (x + 1)^2 = x^2 + 5.",
        "(x + 1)^2 = x^2 + 5\n2x + 1 = 5\nx = 2",
        "We have (x + 1)^2 = x^2 + 5. Expanding, x^2 + 2x + 1 = x^2 + 5.",
        "The distance is d = 60t = 40(t + 1).",
        "x^2 = 9, so x = 3.",
        "x - 2 = 0 or x + 5 = 0\nx = 2",
        "x - 2 = 0\nx + 5 = 0",
        "x + y = 5\nx - y = 1",
        "2x = 6 in one town. In the other, 5x = 20.",
        "Expanding as (x + 1)^2 = x^2 + 1 is wrong.",
        "Modulo 2, expanding gives (x + 1)^2 = x^2 + 1.",
        "Since $c^2 = c + 1$, $y = c^2 + c = 2c + 1$.",
        "For x < 0, simplifying gives $y = \\sqrt{x^2} = -x$.",
        "Simplifying, f(x + 1) = f(x) + 2.",
        "4n = 30, so n = 8 buses are needed.",
        r"$\sin 30 = 0.5$ and $\log 100 = 2$",
        r"$\sqrt{4} = \pm 2$",
        r"$\pi = 3.14$ and $\pi = \frac{22}{7}$",
        r"$\frac{\pi}{2} = 90^\circ$",
    ],
)
def test_sound_algebra_is_not_refuted(text):
    assert check_step(text).holds is not False


@pytest.mark.parametrize("text", ["3 * 4 = 12", "Let x = 5.", "Total = 3 boxes * $4 = $12", "We know 2x + 3 = 7."])
def test_a_step_with_nothing_for_the_worker_does_not_ask_it(text, monkeypatch):
    monkeypatch.setattr(symbolic, "ask", lambda *request: pytest.fail(f"Asked {request}"))
    assert check_algebra(text) == StepCheck(None)


@pytest.mark.parametrize("error", [symbolic.TooHardError(), MetareasonError("It did not start."), OSError()])
def test_a_worker_that_cannot_answer_means_not_checked(error, monkeypatch):
    def fail(*request):
        raise error

    monkeypatch.setattr(symbolic, "ask", fail)
    assert check_step("Expanding, (x + 3)^2 = x^2 + 9.") == StepCheck(None)


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 2))
def test_expansions_are_judged_exactly(a, b, error):
    assert check_step(f"Expanding, (x + {a})(x + {b}) = x^2 + {a + b}x + {a * b + error}.").holds == (error == 0)


PIECES = r"x y 1 2.5 + - = = < ( ) { } ^ _ , . $ \[ \] \\ & \frac \sqrt \text{ \pmod so or gcd ² π"


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]) | st.characters(), max_size=25).map("".join))
def test_any_text_gives_chains_in_order(text):
    places = [place for chain in chains(text) for side in chain.sides for place in (side.start, side.end)]
    assert places == sorted(places)
    assert all(0 <= place <= len(text) for place in places)
