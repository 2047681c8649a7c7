import json
from functools import cache

import pytest

from metareason.data import fingerprint, load
from metareason.runtime.errors import InputError
from support import shared

SIZES = {
    "champ": 270,
    "math500": 500,
    "game24": 100,
    "gsm8k": 1319,
    "aime": 933,
    "aime2025": 30,
    "arc": 1172,
    "hotpotqa": 100,
}


@cache
def benchmark(name, split="test", **options):
    return load(name, split, shared("data"), **options)


def write(path, rows):
    path.parent.mkdir()
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("name", SIZES)
def test_the_test_set_is_whole(name):
    examples = benchmark(name)
    assert len(examples) == len({example.id for example in examples}) == SIZES[name]
    assert all(example.problem and isinstance(example.answer, str) and example.answer for example in examples)


@pytest.mark.parametrize("name", SIZES)
def test_splits_share_no_problem(name):
    train, validation, test = ({e.problem for e in benchmark(name, s)} for s in ("train", "validation", "test"))
    assert len(train) > len(validation) > 0
    assert not (train & validation or train & test or validation & test)


def test_gsm8k_answers_are_integers_and_solutions_have_no_calculator_notes():
    examples = benchmark("gsm8k")
    assert sum(int(example.answer) < 0 for example in examples) == 2
    assert not any("<<" in example.solution or "####" in example.solution for example in examples)


def test_game24_tests_on_ranks_901_to_1000_and_trains_on_the_rest():
    examples = benchmark("game24")
    assert (examples[0].task.numbers, examples[-1].task.numbers) == ((4, 5, 6, 10), (4, 9, 10, 13))
    assert {example.answer for example in examples} == {"24"}
    assert len(benchmark("game24", "train") + benchmark("game24", "validation")) == 1262


def test_arc_shows_each_choice_under_its_own_label():
    examples = benchmark("arc")
    assert sum(example.task.labels[0] == "1" for example in examples) == 22
    for example in examples:
        choice = dict(zip(example.task.labels, example.task.choices, strict=True))[example.answer]
        assert f"({example.answer}) {choice}".strip() in example.problem


def test_champ_keeps_hints_and_the_opening_out_of_the_problem():
    examples = benchmark("champ")
    assert [len(text.splitlines()) for text in (examples[0].task.opening, examples[0].solution)] == [2, 6]
    for example in examples:
        assert example.task.hints
        assert example.solution.startswith(example.task.opening.strip())
        assert len(example.task.opening) < len(example.solution)
        assert "@@" not in repr(example)


def test_champ_from_its_package_equals_the_data_folder():
    assert fingerprint(load("champ")) == fingerprint(benchmark("champ"))


def test_hotpotqa_searches_the_supporting_facts_or_all_passages():
    supporting, everything = benchmark("hotpotqa")[0], benchmark("hotpotqa", passages="all")[0]
    assert supporting.problem == everything.problem
    assert (len(supporting.task.passages), len(everything.task.passages)) == (2, 10)


def test_the_aime_problem_with_two_answers_keeps_both_for_the_grader():
    worded = {example.id: example.answer for example in benchmark("aime") if not example.answer.isdigit()}
    assert worded == {"2022-II-8": "080 or 081 (both were accepted)"}
    example = next(example for example in benchmark("aime") if example.id == "2022-II-8")
    grades = [example.task.grade(example.answer, answer).value for answer in ("80", "81", "081", "82")]
    assert grades == ["right", "right", "right", "wrong"]


def test_aime2024_says_when_it_has_only_a_part(caplog):
    assert {example.id[:7] for example in load("aime2024", data_dir=shared("data"))} == {"2024-II"}
    assert "has 14 problems here, but the published one has 30" in caplog.text


def test_a_math_solution_with_a_box_for_each_root_needs_them_all():
    examples = benchmark("math500", "train") + benchmark("math500", "validation")
    (example,) = (example for example in examples if "Enter all possible polynomials $g(x),$" in example.problem)
    grades = [example.task.grade(example.answer, answer).value for answer in ("-2x-1, 2x+1", "-2x-1")]
    assert grades == ["right", "wrong"]


def test_a_test_problem_typeset_differently_is_not_trained_on(tmp_path, caplog):
    problem = "Find the least positive integer $n$ such that $n^2$ ends in the digits 444."
    write(tmp_path / "aime_2025/aime_2025.jsonl", [{"id": "I-1", "problem": problem, "answer": 38}])
    training = ["Compute the least positive integer n such that \\(n^{2}\\) ends in the digits $444$.", "Add 1 and 1."]
    rows = [{"problem": text, "level": "Level ?", "type": "Algebra", "solution": "\\boxed{2}"} for text in training]
    write(tmp_path / "math_train/train_1000.jsonl", rows)
    assert [example.problem for example in load("aime2025", "train", tmp_path)] == ["Add 1 and 1."]
    load("aime2025", "test", tmp_path)
    assert "the published one has 30" in caplog.text


def test_a_wrong_data_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"test\.jsonl\.gz does not exist"):
        load("gsm8k", data_dir=tmp_path)
    write(tmp_path / "gsm8k/test.jsonl", [{"question": "?"}])
    with pytest.raises(InputError, match=r"line 1 is not laid out.*'answer'"):
        load("gsm8k", data_dir=tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gsm9k", {}, "neither a file nor a data set.*gsm8k"),
        ("hf:nameless", {}, "not of the form"),
        ("champ", {"split": "dev"}, "no split named 'dev'"),
        ("champ", {"passages": "some"}, "'supporting' or 'all'"),
        ("champ", {"answer_column": "a"}, "columns of champ are fixed"),
        ("sample", {"answer_kind": "index"}, "one of label, index0, index1, text"),
        ("champ", {"data_dir": "absent"}, "absent does not exist"),
    ],
)
def test_a_wrong_name_or_option_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)
