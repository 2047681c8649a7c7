"""The hub's column layouts, with the download replaced. Nothing here shows that the hub really has them."""

import datasets
import pytest

from metareason.data import load
from metareason.runtime.errors import InputError, MetareasonError


@pytest.fixture
def hub(monkeypatch):
    published = {}

    def load_dataset(name, config):
        if (name, config) not in published:
            raise ConnectionError("No route")
        return {split: datasets.Dataset.from_list(rows) for split, rows in published[name, config].items()}

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    return published


def test_a_failed_download_names_the_source_and_the_way_out(hub):
    with pytest.raises(MetareasonError, match=r"openai/gsm8k.*No route.*--data-dir.*gsm8k/test\.jsonl\.gz"):
        load("gsm8k")


def test_hotpotqa_keeps_hard_questions_and_their_supporting_sentences(hub):
    row = {"id": "a", "question": "Who?", "answer": "B", "type": "bridge", "level": "hard"}
    row["supporting_facts"] = {"title": ["T"], "sent_id": [1]}
    row["context"] = {"title": ["T", "U"], "sentences": [["One.", " Two."], ["Three."]]}
    hub["hotpotqa/hotpot_qa", "distractor"] = {"validation": [row | {"level": "easy"}, row]}
    assert [example.task.passages for example in load("hotpotqa")] == [("T: Two.",)]
    assert load("hotpotqa", passages="all")[0].task.passages == ("T: One. Two.", "U: Three.")


def test_aime2025_counts_through_both_papers(hub):
    hub["MathArena/aime_2025", None] = {"train": [{"problem_idx": 16, "problem": "?", "answer": 5}]}
    assert [(example.id, example.answer) for example in load("aime2025")] == [("2025-II-1", "5")]


def test_aime2024_has_plain_answers(hub):
    hub["HuggingFaceH4/aime_2024", None] = {"train": [{"id": 60, "problem": "?", "solution": "So.", "answer": "025"}]}
    assert [(example.id, example.answer) for example in load("aime2024")] == [("2024-60", "25")]


def test_game24_without_ranks_goes_by_position(hub):
    hub["test-time-compute/game-of-24", None] = {"train": [{"Puzzles": f"1 2 3 {n}"} for n in range(1, 1363)]}
    assert [example.task.numbers[-1] for example in load("game24")] == list(range(901, 1001))


def test_math_joins_its_seven_subjects(hub):
    subjects = ["algebra", "counting_and_probability", "geometry", "intermediate_algebra"]
    subjects += ["number_theory", "prealgebra", "precalculus"]
    for subject in subjects:
        row = {"problem": "?", "level": "Level 2", "type": subject, "solution": "\\boxed{1} or \\boxed{2}"}
        hub["EleutherAI/hendrycks_math", subject] = {"test": [row]}
    assert [(e.subject, e.level, e.answer) for e in load("math")] == [(subject, "2", "1, 2") for subject in subjects]


def test_any_data_set_gets_a_validation_split_apart_from_the_others(hub):
    rows = [{"Text": f"Double {n}.", "gold": 2 * n} for n in range(11)]
    hub["owner/sums", "easy"] = {"train": rows, "test": rows[:1]}
    train, validation, test = (
        {e.answer for e in load("hf:owner/sums:easy", split, problem_column="text", answer_column="gold")}
        for split in ("train", "validation", "test")
    )
    assert (len(train), len(validation), test) == (8, 2, {"0"})
    assert len(train | validation | test) == 11


def test_chats_and_dotted_names_are_read_from_the_hub(hub):
    hub["owner/rl", None] = {"train": [{"prompt": [{"role": "user", "content": "1 + 1?"}], "reward": {"gold": "2"}}]}
    assert [(e.problem, e.answer) for e in load("hf:owner/rl", answer_column="reward.gold")] == [("1 + 1?", "2")]


def test_a_lone_split_comes_whole_and_a_missing_one_is_named(hub):
    rows = [{"question": "?", "answer": "#### 4"}]
    hub["owner/one", None] = {"train": rows}
    hub["owner/two", None] = {"train": rows, "validation": rows}
    assert load("hf:owner/one")[0].answer == "4"
    with pytest.raises(InputError, match="no split named 'test', only train, validation"):
        load("hf:owner/two")
