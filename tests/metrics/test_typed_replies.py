"""Reading typed outputs from replies, and when two of them agree."""

import enum
import random
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel

from metareason.metrics import Grade
from metareason.programs.core.interface import Interface
from support.typed import returning

Team = Literal["billing", "tech_support"]
CODE = "def f(x):\n    # Answer: twice\n    return {'a': x * 2}"
LETTER = "Dear Bo,\n\nThe answer is yes, and we will send it today.\n\nAnn\nEmail: ann@example.com"


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Ticket(BaseModel):
    team: Team
    version: str = ""
    due: date | None = None


def read(reply, **outputs):
    interface = Interface(returning(**outputs))
    answer = interface.task.extract(reply)
    return interface.outputs(answer) if answer is not None else None


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{\text{tech\_support}}",
        r"$\boxed{\texttt{tech\_support}}$",
        "**Team:** Tech Support",
        "Reasoning: A crash.\n\nTeam: <tech_support>",
        "- **Team**: `tech_support`.",
        "**Team: tech-support**",
        "### Team\ntech_support",
        "Team: billing\nWait, it crashes.\nTeam: tech_support (it is a crash)",
        "Team: tech_support\n\nReasoning: It is not billing.",
        "It is not about billing. Team: tech_support",
        "<reasoning>Not billing.</reasoning>\n<team>tech_support</team>",
        "[[ ## team ## ]]\ntech_support\n\n[[ ## completed ## ]]",
        '```json\n{"reasoning": "A crash.", "team": "Tech_Support"}\n```',
        "<think>Team: billing</think>It crashes.\n\ntech_support",
        "The answer is tech_support.",
        "It crashes, so the team is **tech_support**.",
    ],
)
def test_a_label_is_read(reply):
    assert read(reply, team=Team) == {"team": "tech_support"}


@pytest.mark.parametrize(
    "reply",
    ["Team: sales", "Team: billing or tech_support", "Team: billing, tech_support", "Team: not billing", "", "Team:"],
)
def test_what_is_no_label_is_not_guessed(reply):
    assert read(reply, team=Team) is None


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (Size, "Value: Large", Size.LARGE),
        (Literal["C", "C++", "c"], "Value: c++", "C++"),
        (Literal[1, 2, 3], "Value: 2", 2),
        (bool, "Value: No, because it is late.", False),
        (int, "2 + 3 = 5\n**Value:** $1,200\nThat covers 3 months.", 1200),
        (int | None, "Value: none", None),
        (Decimal, "Value: $12.50", Decimal("12.5")),
        (date, "Value: **2024-05-01**.", date(2024, 5, 1)),
        (list[str], "Value:\n- see [1]\n- b, c", ["see [1]", "b, c"]),
        (list[str], "Value: []", []),
        (list[Team], "Value: Billing, tech support", ["billing", "tech_support"]),
        (dict[str, int], "Value: {'a': 1}", {"a": 1}),
        (Ticket, r'\boxed{\texttt{\{"team": "tech\_support"\}}}', Ticket(team="tech_support")),
        (Ticket, r'\texttt{{"team": "Billing", "version": 1.10}}', Ticket(team="billing", version="1.10")),
        (Ticket, 'Here: {"value": {"team": "billing", "due": null}}', Ticket(team="billing")),
        (Ticket, "Value:\n- Team: billing\n- Due: 2024-05-01", Ticket(team="billing", due=date(2024, 5, 1))),
        (Annotated[int, AfterValidator(lambda cents: cents * 100)], "Value: 3", 300),
        (str, "Value: 1.10", "1.10"),
        (str, r"Value: C:\new\_table {x}", r"C:\new\_table {x}"),
        (str, f"Value:\n```python\n{CODE}\n```", CODE),
        (str, f"Here it is:\n```python\n{CODE}\n```", CODE),
        (str, "\\boxed{```sql\nSELECT 1\n```}", "SELECT 1"),
        (str, "Value: Run it.\n```\nls\n```\nThen wait.", "Run it.\n```\nls\n```\nThen wait."),
        (str, LETTER, LETTER),
        (str, f"Reasoning: I will be polite.\n\n{LETTER}", LETTER),
        (Literal["<", ">", "="], "Value: **<**", "<"),
        (str, 'Value: {"a": 1}', '{"a": 1}'),
        (int, "There are 3 boxes with 4 each.\nTogether that makes 12.", 12),
        (int, "Invoice 4471 has two lines.\n30 + 50 = 80", 80),
        (int, "Value: 80 for 3 chairs", 80),
        (int, "Value: 3 (rooms 12, 14 and 15)", 3),
        (int, "Value: Invoice 4471 comes to $80.", 80),
        (int, "42\nThat is 6 rows of 7.", 42),
        (float, "Value: USD -1,200.50", -1200.5),
        (float, r"Value: $\frac{1}{2}$", 0.5),
        (int | None, "Value: N/A - see the 2019 report", None),
        (int | None, "Value: not given; the author was born in 1950", None),
        (list[str], "Value: Alice [1], Bob [2]", ["Alice [1]", "Bob [2]"]),
        (list[str], "Value:\n- Alice\n- Bob\n\nI left out:\n- Paris", ["Alice", "Bob"]),
        (list[str], "Value: There are no names in the text.", []),
        (str, "Value: Rome\n\nLet me know if you need anything else!", "Rome"),
        (str, "Value: Paris\n\nThis is stated in the second passage.", "Paris"),
        (str, "Value: Hi Bob,\n\nNote: we are shut.\n\nAl", "Hi Bob,\n\nNote: we are shut.\n\nAl"),
        (str, "Value: Subject: Outage\nReason: a disk", "Subject: Outage\nReason: a disk"),
        (str, "Value: Paris\nExplanation: It is the capital.", "Paris"),
    ],
)
def test_a_value_is_read(kind, reply, value):
    assert read(reply, value=kind) == {"value": value}


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (int, "Value: not stated in invoice 4471"),
        (int, "I cannot find a total in invoice 4471."),
        (int, "Value: 12 or 13"),
        (bool, "Yes, let me look.\nIt is not spam."),
        (Team, "Billing: nothing about money here.\nSo this goes to the others."),
        (list[int], "Value: [1], [3]"),
        (list[int], "Passage [1] is irrelevant, and [2] too.\nNone of them helps."),
    ],
)
def test_a_value_that_is_only_mentioned_is_not_read(kind, reply):
    assert read(reply, value=kind) is None


def test_a_review_of_code_keeps_its_words():
    review = f"It leaks. Use:\n```python\n{CODE}\n```\nAlso rename x."
    assert read(f"Code review: {review}", code_review=str) == {"code_review": review}


def test_an_address_of_several_lines_is_graded():
    task = Interface(returning(team=Team, address=str)).task
    gold, answer = (task.spell({"team": "billing", "address": each}) for each in ("Flat 2\n12 High St\nLeeds", "no"))
    assert task.grade(gold, answer) is Grade.WRONG


def test_a_text_keeps_a_line_that_looks_like_its_label():
    assert read(f"I will be polite.\nEmail:\n{LETTER}", email=str) == {"email": LETTER}


def test_code_is_taken_from_among_words():
    assert read(f"Code: Use this.\n```python\n{CODE}\n```\nIt doubles.", code=str) == {"code": CODE}


def test_part_of_broken_json_is_not_taken_for_the_whole():
    assert read('Value: {"a": {"b": 1}, oops}', value=dict) is None


@pytest.mark.parametrize(
    "reply",
    [
        "It is a refund.\nTeam: billing\nSummary: Charged twice",
        "**Summary:** Charged twice\n\n**Team:** Billing",
        "Team: billing, Summary: Charged twice",
        r'\boxed{\texttt{\{"team": "billing", "summary": "Charged twice"\}}}',
        '{"Team": "Billing", "summary": "Charged twice", "reasoning": "A refund."}',
    ],
)
def test_several_outputs_are_read(reply):
    assert read(reply, team=Team, summary=str) == {"team": "billing", "summary": "Charged twice"}


@pytest.mark.parametrize(
    ("a", "b", "agree"),
    [
        ("The Eiffel Tower.", "eiffel  tower", True),
        ('"Paris, France"', "Paris France", True),
        *[(a, b, False) for a, b in [("1.10", "1.1"), ("007", "7"), ("1/2", "0.5"), ("C++", "C"), ("-5", "5")]],
    ],
)
def test_short_texts_agree_once_normalized(a, b, agree):
    task = Interface("text -> value").task
    assert (task.same(a, b), task.grade(a, b) is Grade.RIGHT) == (agree, agree)


@pytest.mark.parametrize(
    ("gold", "grade"),
    [
        ('{"team": "billing", "summary": "The card was charged twice."}', Grade.RIGHT),
        ('{"team": "billing"}', Grade.RIGHT),
        ('{"team": "tech_support"}', Grade.WRONG),
        ('{"team": "billing", "summary": "Refund"}', Grade.WRONG),
        ('{"summary": "The card was charged twice."}', Grade.WRONG),
        ('{"team": "sales"}', Grade.UNGRADABLE),
    ],
)
def test_prose_and_absent_outputs_are_not_graded(gold, grade):
    task = Interface(returning(team=Team, summary=str)).task
    assert task.grade(gold, '{"team": "billing", "summary": "They paid for it two times."}') is grade


def test_what_is_written_is_read_back_and_noise_never_raises():
    draw = random.Random(0)
    interface = Interface(returning(team=Team, count=int, tags=list[str], ticket=Ticket))
    lone = [Interface(returning(value=kind)).task for kind in (str, float, Team, list[int], Ticket, dict, bool | None)]
    pieces = [
        "Value:",
        "Team:",
        "\n",
        "```",
        "{",
        "}",
        "[",
        "]",
        '"',
        "'",
        r"\boxed{",
        "**",
        " ",
        "1e999",
        "a",
        ",",
        "\0",
    ]
    for _ in range(150):
        noise = "".join(draw.choices(pieces, k=draw.randint(0, 14)))
        outputs = {"team": "billing", "count": draw.randint(-999, 10**6), "tags": [noise.replace("`", "")]}
        outputs["ticket"] = Ticket(team="tech_support", version=str(draw.random()))
        assert interface.outputs(interface.task.extract(f"So.\n{interface.task.write(outputs)}")) == outputs
        for task in [interface.task, *lone]:
            answer = task.extract(noise)
            assert answer is None or not task.violation(answer)
