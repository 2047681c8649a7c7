"""A claim that can be read as true is left alone, and the same words do not excuse a false one."""

import json

import pytest

from metareason.metrics import MathTask
from support import shared


@pytest.mark.parametrize(
    ("template", "sound", "false"),
    [
        ("Das macht 2.400 + 350 = {} Euro.", "2.750", "2.850"),
        ("Son 4 * 1,250 = {} litros.", "5", "6"),
        ("So 6! / 4! = 6 * 7 = {}.", "30", "42"),
        ("Left over:\n900 - 250\n- 30 - 20 = {}", "600", "610"),
        ("Ways = 6 * 5\n  * 4 * 3\n  * 2 * 1 = {}", "720", "700"),
        ("She reads pages 12-30 = {} pages.", "19", "25"),
        ("The years 1990-1998 = {} years.", "8", "11"),
        ("4 grade-5 pupils + 3 grade-6 pupils = {} pupils", "7", "9"),
        ("In GF(7), 5 + 4 = {}.", "2", "3"),
        (r"Over $\mathbb{{F}}_{{11}}$, $6 \times 4 = {}$.", "2", "3"),
        ("For the units digit, 8 * 4 = {}.", "2", "3"),
        ("Keeping the last two digits, 76 * 4 = {}.", "4", "14"),
        ("Taking remainders after dividing by 6, 5 * 5 = {}.", "1", "2"),
        ("The ship's bearing is then 300 + 90 = {}.", "30", "40"),
        ("With 8-bit overflow, 200 + 100 = {}.", "44", "45"),
        ("That is about 98 * 52 = {}.", "5000", "4000"),
        ("So 15 * 15 = 215. Checking by parts, it is {}.", "225", "235"),
        ("On a clock, 9 + 6 = {}.", "3", "4"),
        ("The bus arrives at 10.50 + 0.25 = {}.", "11.15", "11.25"),
        ("Rounded to the nearest ten, 47 + 36 = {}.", "80", "60"),
        ("We estimate 58 * 31 = {}.", "1800", "3000"),
        ("Sales show 90 / 120 = {}% drop.", "25", "35"),
        ("That is 30 - 45 = {} fewer.", "15", "25"),
        ("So 13 * 7 = 81. Hmm, that should be {}.", "91", "71"),
        ("So 13 * 7 = 81.\n\nActually, it is {}.", "91", "71"),
    ],
)
def test_another_reading_excuses_only_what_it_makes_true(template, sound, false):
    assert MathTask().check_step(template.format(sound)).holds is not False
    assert MathTask().check_step(template.format(false)).holds is False


@pytest.mark.parametrize(
    "text",
    [
        "The least n with n > 3^2 is 10.",
        r"The count of k with $k \le 2 \cdot 6$ is 13.",
        "Adding 2 + 4 + 6, and so forth until 18 + 20 = 110.",
        "We need 1 * 2 * 3 * \\dots\n5 * 6 = 720.",
        "Il paie 1 200 + 900 = 2 100 euros.",
        "Total: 12'000 + 500 = 12'500",
        "In ternary, 2 + 2 = 11.",
        "As Boolean values, 1 + 1 = 1.",
        "That would mean 9 + 16 = 30.",
        "With n = 4 we get 16 + 4 = 30. No. With n = 5 it works.",
        "For a = 1, 1 + 5 = 14 ✗",
        "Then 3 + 4 shares = 63 coins.",
        "So 1 - 2/5 = 36 litres.",
        "Thus 45% + 30% = $150.",
        r"The Legendre symbol is $\left(\frac{3}{7}\right) = -1$.",
        "Composing, (12)(23) = (123).",
        "Now 12 * 5 * 7 = 12 * 5 = 60, and 60 * 7 = 420.",
        "So $6^2 = 2 h_b^2$.",
    ],
)
def test_what_is_no_plain_calculation_is_not_refuted(text):
    assert MathTask().check_step(text).holds is not False


def test_the_written_cases():
    for line in shared("cases/sound_working.jsonl").read_text(encoding="utf-8").splitlines():
        assert MathTask().check_working("", json.loads(line)["text"]).holds is not False, line
