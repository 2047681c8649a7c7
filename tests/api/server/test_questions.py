import pytest

import metareason as mr
from metareason.programs.baselines import CoT, SelfConsistency
from metareason.server.question import PROSE, OpenTask, with_transcript
from support.scripted import scripted
from support.serving import in_process, post

HISTORY = "The tower was finished in 1889.\nIt stands 330 metres tall and has 3 floors."


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (HISTORY, PROSE),
        ("Hello! What shall we work out?", PROSE),
        ("Use this:\n```python\nlimit = 5\n```\nIt stops after 5 tries.", PROSE),
        ("It landed in 1969.\nThe answer is: Apollo 11", "Apollo 11"),
        (r"It has 2 million people. \boxed{\text{Paris}}", "Paris"),
        (r"So it is \boxed{\frac{1}{2}}.", r"\frac{1}{2}"),
        ("9 * 2 = 18.\nSo she has 18 apples.", "18"),
        ("The answer is: $1,200", "1200"),
        ("42.", "42"),
        ("Set `retries = 3` in the config file, then restart the service.", PROSE),
        ("Timeout = 30 is a sensible value.\nGood luck with your 2 servers!", PROSE),
        ("The block has 2^8 = 256 addresses. Good luck with your 2 servers!", PROSE),
        ("The block has 2^8 = 256 addresses.\nRouters pass them on.", PROSE),
        ("Add this:\n```\nn = 3\n```", PROSE),
        ("Hello there.\n\\boxed{\\text{N/A}}", PROSE),
        ("4 boxes * $300 = $1,200 in all.", "1200"),
        (r"So \frac{6}{8} = \frac{3}{4} of it is left.", r"\frac{3}{4}"),
        (
            r"\boxed{\text{all the odd integers that are above } \sqrt{2}}",
            r"\text{all the odd integers that are above } \sqrt{2}",
        ),
        ("", None),
    ],
)
def test_a_number_is_an_answer_only_if_it_is_stated_or_calculated(reply, answer):
    assert OpenTask().extract(reply) == answer


@pytest.mark.parametrize("kind", [CoT, SelfConsistency, mr.Auto])
def test_prose_is_returned_as_it_is(kind):
    client = in_process(kind(), scripted(default=HISTORY))
    reply = post(client, messages=[{"role": "user", "content": "Tell me about the Eiffel Tower."}]).json()
    assert reply["choices"][0]["message"]["content"] == HISTORY
    found = [reply["metareason"][field] for field in ("ending", "answer", "best_guess", "confidence", "votes")]
    assert found == ["prose", None, None, None, {}]


HAIKU = ["Rain on the tin roof", "the kettle begins to hum", "nobody comes by"]


@pytest.mark.parametrize(
    ("reply", "content"),
    [
        (
            "\\[\n\\boxed{\\begin{array}{l}\n"
            + " \\\\\n".join(rf"\text{{{line}}}" for line in HAIKU)
            + "\n\\end{array}}\n\\]",
            "\n".join(HAIKU),
        ),
        (
            "It uses port 53.\n\n$\\boxed{\\text{DNS turns names into addresses.}}$",
            "It uses port 53.\n\nDNS turns names into addresses.",
        ),
        ("Hello there!\n\n\\boxed{}", "Hello there!"),
    ],
)
def test_prose_that_was_boxed_to_order_is_given_plainly_and_not_voted_on(reply, content):
    lm = scripted(default=[reply, reply.replace("names", "host names").replace("tin", "old")])
    got = post(in_process(mr.Auto(budget_calls=16), lm)).json()
    assert (got["choices"][0]["message"]["content"], got["metareason"]["ending"]) == (content, "prose")
    assert len(lm.engine.calls) == 2


def test_earlier_messages_raise_no_doubt():
    earlier = ["System: You are assistant 7.", "User: How many are 12 dozen and 2.5 more?"]
    assert OpenTask().doubt(with_transcript(earlier, "What is 6 - 9?"), "6 - 9 = -3", "-3") is None
    assert OpenTask().doubt(with_transcript(earlier, "How many of 6 are left?"), "6 - 9 = -3", "-3")
