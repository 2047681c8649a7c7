import dspy
import pytest

import metareason as mr
from metareason import cli
from metareason.evaluate.records import Record
from metareason.evaluate.report.tally import explanation_of, votes_of
from metareason.programs.baselines import SelfConsistency
from support.scripted import scripted


@pytest.fixture
def solved(tmp_path):
    def solve(program, *replies):
        waiting = iter(replies)
        with dspy.context(lm=scripted(default=lambda call: next(waiting))):
            result = mr.run(program, [{"problem": "How many apples are left?"}], tmp_path / "run", concurrency=1)
        (record,) = result.records()
        return record

    return solve


def said(record):
    return explanation_of(record, votes_of(record))


def counts(record):
    return [(vote.answer, vote.count, vote.withdrawn) for vote in votes_of(record)]


def test_weights_decide_a_tied_count(solved):
    record = solved(mr.Auto(2, budget_calls=9), r"\boxed{-3}", r"\boxed{5}")
    assert [(vote.answer, vote.doubted) for vote in votes_of(record)] == [("5", 0), ("-3", 1)]
    assert "Its votes weigh 1.33, against 0.67 for -3." in said(record)


@pytest.mark.parametrize("kind", [mr.Auto, SelfConsistency])
def test_a_true_tie_goes_to_the_earlier_answer(solved, kind):
    assert "earlier answer" in said(solved(kind(2, budget_calls=9), r"\boxed{3}", r"\boxed{5}"))


def test_a_withdrawn_answer_is_marked_and_explained(solved, tmp_path):
    record = solved(mr.Auto(1), "6 * 7 = 41.\nSome are eaten.\n\\boxed{30}", r"\boxed{31}")
    assert counts(record) == [("31", 1, 0), ("30", 0, 1)]
    assert record.votes == {"31": 1} and "withdrawn" in said(record)
    assert cli.run(["report", str(tmp_path / "run"), "--html", str(tmp_path / "page.html")]) == 0
    assert "1 withdrawn" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("stored", "is_old"),
    [({"votes": {"31": 1, "30": 1}, "stop_reason": "finished"}, False), ({"votes": {"30": 2, "31": 1}}, True)],
)
def test_a_withdrawn_answer_has_no_vote_in_the_records_of_any_release(stored, is_old):
    first = {"kind": "solution", "text": "", "answer": "30.0", "reason": "A fault."}
    steps = [first | {"answer": "31", "reason": "", "children": [first]}, first | {"answer": "30", "reason": ""}]
    record = Record(index=0, id="1", problem="?", outcome="right", answer="31", steps=steps, **stored)
    assert counts(record) == [("31", 1, 0), ("30", 1, 1)]
    assert not any(vote.doubted for vote in votes_of(record))
    assert ("still counted it" in said(record)) == is_old


@pytest.mark.parametrize("votes", [{"5": 1, "7": 1}, {"5": 1, "7": 2}])
def test_no_reason_is_made_up_for_a_users_module(votes):
    record = Record(index=0, id="1", problem="?", outcome="right", answer="5", votes=votes, stopped="finished")
    assert said(record) in ("The count is tied.", "Another answer has more votes.")
