"""Reading replies as capable models write them."""

import json
import random

import pytest

import metareason.signatures
from metareason.programs.adapter.replies import conform, read_reply
from metareason.signatures import Evaluate, Fix, Generate, Plan, Rate, Reason, Score, Select, Solve, WriteProgram
from support import shared

OPTIONS = {
    Select: ["Analysis", "Retrieval", "Coding", "Validation", "Reflection", "Flexibility", "Conclusion"],
    Rate: ["sure", "likely", "impossible"],
    Score: list("12345"),
}
CODE = "```python\n# Result: a square\nprint(9 ** 2)\n```"


def read(signature, reply):
    return conform(signature, {"options": OPTIONS.get(signature), "fewest": 1, "most": 5}, read_reply(signature, reply))


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("9 * 3 is 27.\n\n**Correct?** No", False),
        ("__Correct__: yes", True),
        ("## Verdict\n\nIncorrect. The rate is per week.", False),
        ("- **Is this step correct?** ✅ Yes.", True),
        ("Correct: no\nOn second thought it holds.\nCorrect: yes", True),
        ("Correct:\nNo\nReason: It skips a day.", False),
        ("Correct: Not quite.", False),
        ("Correctness: False", False),
        ("Correct: no\nReason: It adds.\nWhat would be correct: 12 is right", False),
        ("I find no mistakes in it.", True),
        ("There is nothing wrong with this step.", True),
        ("That isn't correct, as the fee is paid once.", False),
        ("There is an error in the subtraction.", False),
        ("Let me check if it is correct. The sum is wrong.", False),
        (r"9 * 3 = 27, so \boxed{\text{No}}", False),
        ('{"working": "9 \\times 3", "correct": "no"}', False),
    ],
)
def test_a_verdict(reply, correct):
    assert read(Evaluate, reply)["correct"] is correct


@pytest.mark.parametrize(
    ("signature", "reply"),
    [
        (Evaluate, "The sum is correct, but the tax is left out."),
        (Evaluate, "The product is right and the sum is wrong."),
        (Evaluate, "Is there an error? No"),
        (Evaluate, "Correct: yes or no"),
        (Evaluate, "Yes, the sum is 12, however the step says 13."),
        (Evaluate, "It claims 7 * 8 = 54. Recomputing gives 56, and 56 is correct."),
        (Evaluate, "The arithmetic is right.\nIt ignores the discount, so it does not follow."),
        (Select, "The **Analysis** step is complete, so a program from Coding would help us now."),
        (Evaluate, "The correct value is 27."),
        (Evaluate, "Sure! Let me look at it."),
        (Select, "The coding step printed a value that nobody has looked at yet."),
        (Select, "Methodology: Coding or Validation"),
        (Select, "Both **Coding** and **Validation** would serve."),
        (Rate, "Sure!"),
        (Rate, "Rating: not impossible"),
        (Score, "Score: 3.5"),
        (Score, "Steps 1 and 2 hold."),
    ],
)
def test_what_is_unclear_is_refused(signature, reply):
    with pytest.raises(ValueError, match="clear"):
        read(signature, reply)


@pytest.mark.parametrize(
    ("signature", "reply", "expected"),
    [
        (Select, "After the Analysis, I pick Retrieval.", {"methodology": "Retrieval"}),
        (Select, "Next methodology: `Coding` (as Analysis is done)", {"methodology": "Coding"}),
        (Select, "Methodology: Validation to check what the Coding step printed", {"methodology": "Validation"}),
        (Rate, "Certainly! 3 and 8 remain.\n\n**Final rating:** Sure", {"rating": "sure"}),
        (Score, "Step 2 slips, so the score is 2 out of 5.", {"score": "2"}),
        (
            Plan,
            "Objective: x\n\nConcept 1: Add.\nConcept 2: Halve.",
            {"objective": "x", "concepts": ["Add.", "Halve."]},
        ),
        (Plan, "# Goal and objective\nx\n# Key concepts\n### 1. Ratios\nScale up.", {"concepts": ["Ratios Scale up."]}),
        (
            Plan,
            "Objective: x\nConcepts:\n- **Parity**: use 2**3.\n\nHope that helps!",
            {"concepts": ["Parity: use 2**3."]},
        ),
        (Generate, r'{"calculation": "\frac{1}{2} \times 8 \neq 5"}', {"calculation": r"\frac{1}{2} \times 8 \neq 5"}),
        (Generate, r'{"calculation": "\\frac{8}{2}\nis 4", "finished": true}', {"calculation": "\\frac{8}{2}\nis 4"}),
        (Generate, "Calculations so far:\n1 + 1 = 2\n\nCalculation: 2 * 4 = 8", {"calculation": "2 * 4 = 8"}),
        (Generate, "Calculation: 2 * 4 = 8\nFinished: not yet", {"finished": False}),
        (Fix, "Original calculation: 2 * 4 = 9\nFixed calculation: 2 * 4 = 8", {"calculation": "2 * 4 = 8"}),
        (WriteProgram, f"{CODE}\n**Expected result:** 81", {"working": CODE, "result": "81"}),
        (WriteProgram, CODE, {"working": CODE, "result": ""}),
        (Reason, "Add.\nResult: 3\nDouble.\nResult: 6", {"working": "Add.\nResult: 3\nDouble.", "result": "6"}),
        (Rate, "Sure, this is impossible.", {"rating": "impossible"}),
        (Plan, "Objective: x\nConcepts:\n1. Key concept: a\n2. The objective: b", {"objective": "x"}),
        (Solve, "It is 5 so far.\n\nIf you need 3 more, it is \\boxed{8}.", {"answer": "8"}),
        (Solve, r"Okay, here we get \boxed{7}", {"answer": "7"}),
        (Solve, '```json\n{"answer": 3}\n```\nThat was wrong. So \\boxed{4}', {"answer": "4"}),
        (Solve, "Use <answer> tags?\n\\boxed{3}", {"working": "Use <answer> tags?\n\\boxed{3}"}),
        (Solve, '{"answer": "Paris", "sure": true}', {"working": '{"answer": "Paris", "sure": true}'}),
        (Reason, "Result: It holds.", {"working": "It holds."}),
    ],
)
def test_a_reply(signature, reply, expected):
    assert expected.items() <= read(signature, reply).items()


def test_the_written_cases():
    for line in shared("cases/role_replies.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        got = read(getattr(metareason.signatures, case["role"]), case["reply"])
        assert case["expected"].items() <= got.items(), case["reply"]


@pytest.mark.parametrize("signature", [Evaluate, Generate, Plan, Reason, Select, Solve])
def test_any_text_is_read_or_refused(signature):
    pieces = [*'\n\n *#:?{}[]"\\1.-', "```", "json", "yes", "no", "<item>", "Coding", "concept 1", *signature.fields]
    chance = random.Random(0)
    for _ in range(300):
        try:
            outputs = read(signature, "".join(chance.choices(pieces, k=chance.randrange(25))))
        except ValueError:
            continue
        assert outputs.keys() == signature.output_fields.keys()
