"""A resumed run never mixes two versions of a prompt, a task, a setting or a grader."""

import json

import dspy
import pytest

import metareason as mr
from metareason.metrics import MathTask
from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.baselines import CoT, FewShot
from metareason.programs.baselines.worked_examples import WORKED_EXAMPLES
from support.scripted import scripted


def problems(n, **fields):
    return [{"problem": f"Problem {number}.", "answer": "1", **fields} for number in range(n)]


@pytest.fixture(autouse=True)
def lm():
    with dspy.context(lm=scripted(default=r"So \boxed{1}")):
        yield dspy.settings.lm


def edit_header(folder, **changes):
    file = folder / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def other_adapter(patch):
    written = PlainAdapter.format
    patch.setattr(
        PlainAdapter, "format", lambda self, sign, demos, inputs: written(self, sign, demos, {"problem": "?"})
    )


@pytest.mark.parametrize(
    ("change", "part"),
    [
        (other_adapter, "solver"),
        (lambda patch: patch.setitem(WORKED_EXAMPLES, "math", WORKED_EXAMPLES["math"][::-1]), "few-shot's built-in"),
        (lambda patch: patch.setattr(MathTask, "answer_hint", "Be exact."), "the tasks"),
    ],
)
def test_other_prompts_are_refused_but_a_finished_run_of_an_old_release_opens(tmp_path, monkeypatch, lm, change, part):
    mr.run(FewShot(), problems(1), tmp_path)
    change(monkeypatch)
    edit_header(tmp_path, release="0.0.1")
    with pytest.raises(mr.InputError, match=f"the prompts of {part}"):
        mr.run(FewShot(), problems(2), tmp_path)
    assert (mr.run(FewShot(), problems(1), tmp_path).correct, len(lm.engine.calls)) == (1, 1)


def test_a_run_of_our_program_in_format_1_takes_no_more_records(tmp_path):
    mr.run(CoT(), problems(1), tmp_path)
    edit_header(tmp_path, format=1, prompts={}, grader="")
    assert mr.run(CoT(), problems(1), tmp_path).correct == 1
    with pytest.raises(mr.InputError, match="prompts of an earlier release"):
        mr.run(CoT(), problems(2), tmp_path)


def test_added_problems_may_have_another_task_and_old_ones_may_not(tmp_path):
    class Lenient(MathTask):
        pass

    mr.run(CoT(), problems(1), tmp_path)
    assert mr.run(CoT(), problems(1) + problems(1, task=Lenient()), tmp_path).correct == 2
    with pytest.raises(mr.InputError, match="the tasks"):
        mr.run(CoT(), problems(2)[:1] * 2, tmp_path)


def test_a_worded_setting_counts_and_is_not_written(tmp_path, lm):
    def run(**settings):
        with dspy.context(lm=lm.copy(**settings)):
            return mr.run(CoT(), problems(1), tmp_path)

    run(service_tier="flex", user="ada@example.org", extra_body={"access_token": "first"})
    assert run(service_tier="flex", user="ada@example.org", extra_body={"access_token": "second"}).correct == 1
    with pytest.raises(mr.InputError, match="service_tier of the model"):
        run(service_tier="priority", user="ada@example.org")
    assert not any(word in (tmp_path / "run.json").read_text() for word in ("ada@", "first", "access_token"))


def test_a_newer_grader_scores_the_old_answers_before_it_adds_any(tmp_path):
    mr.run(CoT(), problems(1), tmp_path)
    edit_header(tmp_path, grader="built-in 00000000")
    records = tmp_path / "records.jsonl"
    records.write_text(records.read_text().replace('"outcome": "right"', '"outcome": "wrong"'))
    untouched = mr.run(CoT(), problems(1), tmp_path)
    assert (untouched.grader, untouched.correct) == ("built-in 00000000", 0)
    extended = mr.run(CoT(), problems(2), tmp_path)
    assert extended.correct == 2 and [each.outcome for each in extended.records()[0].earlier] == ["wrong"]


def test_the_grader_does_not_matter_without_gold_answers(tmp_path):
    mr.run(CoT(), problems(1, answer=None), tmp_path)
    edit_header(tmp_path, grader="built-in 00000000")
    assert mr.run(CoT(), problems(2, answer=None), tmp_path).unscored == 2


def test_a_text_that_a_users_class_was_built_with_counts_and_is_not_written(tmp_path):
    class Styled(dspy.Module):
        def __init__(self, style, api_key="first"):
            self.style, self.api_key, self.solve = style, api_key, CoT()

        def forward(self, problem):
            return self.solve(problem=f"{self.style} {problem}")

    mr.run(Styled("Be terse."), problems(1), tmp_path)
    assert mr.run(Styled("Be terse.", api_key="second"), problems(2), tmp_path).correct == 2
    with pytest.raises(mr.InputError, match="the argument style"):
        mr.run(Styled("Be thorough."), problems(3), tmp_path)
    assert "terse" not in (tmp_path / "run.json").read_text()
