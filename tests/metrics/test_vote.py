import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics import ChoiceTask, Game24Task, TextTask, Vote, equivalent, vote
from metareason.runtime.errors import InputError
from support import shared

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def test_equal_answers_form_one_group():
    count = vote(["3", "0.5", r"\frac{1}{2}", None, "1/2", "3"])
    assert count == Vote("0.5", False, {"0.5": 3, "3": 2}, 1, ("0.5",), (1, 2, 4))


def test_unequal_answers_stay_apart():
    answers = ["A", "-3", "3", "1/2", "12", "0", "5^{5^{5^{5^5}}}", "6^{6^{6^{6^6}}}"]
    assert vote(answers).tally == dict.fromkeys(answers, 1)


def test_empty_answers_never_win():
    empty = [None, "", " ", "...", r"\boxed{}", float("nan")]
    assert vote(empty) == vote([]) == Vote(None, False, {}, 0, (), ())
    assert vote([*empty, *empty, 0]).tally == {"0": 1}


def test_a_tie_goes_to_the_group_voted_for_first_under_its_commonest_spelling():
    count = vote(["7", "2.0", "1", "1", "1", "2", "2"])
    assert (count.winner, count.tied, count.lead) == ("2", ("2", "1"), 0)


def test_an_answer_that_equals_two_others_does_not_join_them():
    assert sorted(vote(["5", "5", "5 m", "5 cm"]).tally.values()) == [1, 3]
    assert sorted(vote(["50%", "50%", "50", "0.5"]).tally.values()) == [1, 3]


@pytest.mark.parametrize(
    ("answers", "settled"),
    [
        ("11", False),
        ("111", True),
        ("1211", False),
        ("12111", True),
        ("123411", False),
        ("   ", False),
        ("12" * 9 + "11", False),
    ],
)
def test_when_a_vote_is_settled(answers, settled):
    assert vote(iter(answers)).settled is settled


def test_the_task_says_what_is_equal_and_what_may_win():
    choice = ChoiceTask(labels=("A", "B"), choices=("ice", "steam"))
    assert vote(["B", "(b)", "Steam.", "A", "Z", "Z", "Z", "Z"], choice).tally == {"B": 3, "A": 1}
    assert vote(["The Hague", "hague.", "1/2", "0.5"], TextTask()).tally == {"The Hague": 2, "1/2": 1, "0.5": 1}


def test_a_proved_answer_settles_the_vote_and_a_refuted_one_never_does():
    task, wrong = Game24Task(numbers=(1, 2, 3, 4)), ["1+2+3+4", "1 + 2 + 3 + 4"] * 2
    assert vote(wrong, task) == Vote("1+2+3+4", False, {"1+2+3+4": 4}, 4, ("1+2+3+4",), (0, 1, 2, 3))
    count = vote([*wrong, "1*2*3*4"], task)
    assert (count.winner, count.settled) == ("1*2*3*4", True)


def test_one_string_is_refused():
    with pytest.raises(InputError, match="list of answers"):
        vote("42")


def test_threads_count_alike():
    answers = [r"\sqrt{12}", r"2\sqrt{3}", r"3\sqrt{2}"]
    with ThreadPoolExecutor(4) as pool:
        assert {count.lead for count in pool.map(vote, [answers] * 8)} == {1}


_POOL = ["5", "5.0", "5 m", "500 cm", "5 cm", "500", "50%", "0.5", "1/2", "50", "x=5", "y=5", "-5", "A", "", None]


@seeded
@given(st.lists(st.sampled_from(_POOL), max_size=12), st.randoms(use_true_random=False))
def test_groups_do_not_depend_on_order(answers, random):
    shuffled = random.sample(answers, len(answers))
    a, b = vote(answers), vote(shuffled)
    assert (list(a.tally.values()), a.settled) == (list(b.tally.values()), b.settled)
    assert sum(a.tally.values()) == sum(map(bool, answers))
    winners = sorted(answers[place] for place in a.members)
    assert all(equivalent(x, y) for x in winners for y in winners)
    assert not a.lead or winners == sorted(shuffled[place] for place in b.members)


def test_stopping_early_on_recorded_votes_saves_samples_and_keeps_accuracy():
    with gzip.open(shared("recorded/aime_votes.jsonl.gz"), "rt", encoding="utf-8") as lines:
        rows = [(row["gold"], row["answers"][:40]) for row in map(json.loads, lines)]
    used = lost = 0
    for gold, answers in rows:
        stop = next((n for n in range(1, 40) if vote(answers[:n]).settled), 40)
        used += stop
        lost += equivalent(gold, vote(answers).winner) - equivalent(gold, vote(answers[:stop]).winner)
    assert used / len(rows) <= 9 and lost / len(rows) <= 0.005
