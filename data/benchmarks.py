"""Each benchmark: where its rows are, and how one becomes an example."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import dspy

from metareason.data.choices import with_options
from metareason.data.examples import boxed_gold, example, split_answer
from metareason.data.sources import Source, local_file
from metareason.data.splits import carve, without_lookalikes, without_repeats
from metareason.data.tables import json_values
from metareason.metrics import ChoiceTask, Game24Task, MathTask, TextTask
from metareason.runtime.errors import InputError, MetareasonError

logger = logging.getLogger(__name__)

Cells = dict[str, Any]
_LAYOUT_ERRORS = (AttributeError, LookupError, TypeError, ValueError)
_MATH_SUBJECTS = (
    "algebra",
    "counting_and_probability",
    "geometry",
    "intermediate_algebra",
    "number_theory",
    "prealgebra",
    "precalculus",
)
_GAME24_TEST = range(901, 1001)
_HOTPOTQA_TEST = 100


@dataclass(frozen=True)
class Options:
    data_dir: Path | None
    passages: str


Reader = Callable[[Options, str], Iterable[dspy.Example]]


@dataclass(frozen=True)
class Benchmark:
    """A benchmark. `read` gives a split as its authors published it, and `load` keeps the splits apart."""

    read: Reader
    size: int
    trains_on_math: bool = False
    has_validation: bool = False

    def load(self, options: Options, split: str) -> list[dspy.Example]:
        test = list(self.read(options, "test"))
        if split == "test":
            if len(test) != self.size:
                logger.warning("The test set has %d problems here, but the published one has %d.", len(test), self.size)
            return test
        if self.has_validation:
            validation = without_repeats(self.read(options, "validation"), test)
            if split == "validation":
                return validation
            return without_repeats(self.read(options, "train"), test + validation)
        if self.trains_on_math:
            training = without_lookalikes((item for item in _math(options, "train") if item.answer), test)
        else:
            training = list(self.read(options, "train"))
        return carve(without_repeats(training, test), split)


def _convert(
    source: Source, options: Options, build: Callable[[int, Cells], dspy.Example | None]
) -> Iterator[dspy.Example]:
    for number, row in enumerate(source.rows(options.data_dir), 1):
        try:
            item = build(number, row.cells)
        except _LAYOUT_ERRORS as error:
            raise _layout_error(row.where, error, options) from error
        if item is not None:
            yield item


def _layout_error(where: object, error: Exception, options: Options) -> MetareasonError:
    cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    message = f"{where} is not laid out like this benchmark: {cause}."
    return InputError(message) if options.data_dir else MetareasonError(f"{message} Use a copy with --data-dir.")


def _gsm8k(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example:
        answer, working = split_answer(row["answer"])
        return example(f"gsm8k-{split}-{number}", row["question"], answer.replace(",", ""), solution=working)

    return _convert(Source(f"gsm8k/{split}.jsonl.gz", "openai/gsm8k", split, ("main",)), options, build)


def _math(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example:
        level = row["level"].removeprefix("Level ")
        return example(
            f"math-{split}-{number}",
            row["problem"],
            boxed_gold(row["solution"], row["problem"]) or None,
            solution=row["solution"],
            subject=row["type"],
            level=level if level.isdigit() else None,
        )

    file = "math_train/train_1000.jsonl.gz" if split == "train" else "math/test.jsonl.gz"
    return _convert(Source(file, "EleutherAI/hendrycks_math", split, _MATH_SUBJECTS), options, build)


def _math500(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example:
        return example(
            row["unique_id"],
            row["problem"],
            row["answer"].strip(),
            solution=row["solution"],
            subject=row["subject"],
            level=str(row["level"]),
        )

    return _convert(Source("math500/test.jsonl.gz", "HuggingFaceH4/MATH-500", split), options, build)


def _aime(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example:
        return example(row["id"], row["question"], str(row["answer"]).strip())

    source = Source("aime_1983_2024/AIME_Dataset_1983_2024.csv", "di-zhang-fdu/AIME_1983_2024", "train")
    return _convert(source, options, build)


def _aime2024(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example:
        answer = str(int(row["answer"]))  # The source pads it to three digits.
        return example(f"2024-{row['id']}", row["problem"], answer, solution=row.get("solution"))

    source, folder = Source("aime_2024/aime_2024.jsonl.gz", "HuggingFaceH4/aime_2024", "train"), options.data_dir
    if folder and not (folder / "aime_2024").exists() and (folder / "aime_1983_2024").exists():
        logger.warning("%s has no %s, so the problems of 2024 are taken from aime_1983_2024.", folder, source.file)
        return (item for item in _aime(options, split) if item.id.startswith("2024-"))
    return _convert(source, options, build)


def _aime2025(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example:
        if "problem_idx" in row:  # The hub counts through both papers of 15 problems.
            paper, index = divmod(int(row["problem_idx"]) - 1, 15)
            id = f"{'I' * (paper + 1)}-{index + 1}"
        else:
            id = row["id"]
        return example(f"2025-{id}", row["problem"], str(row["answer"]), solution=row.get("solution"))

    return _convert(Source("aime_2025/aime_2025.jsonl.gz", "MathArena/aime_2025", "train"), options, build)


def _arc(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example:
        task = ChoiceTask(labels=row["choices.label"], choices=row["choices.text"])
        return example(row["id"], with_options(row["question"], task), row["answerkey"], task)

    source = Source(f"arc_challenge/{split}.jsonl.gz", "allenai/ai2_arc", split, ("ARC-Challenge",))
    return _convert(source, options, build)


def _game24(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example | None:
        rank = int(row.get("rank", number))
        if (rank in _GAME24_TEST) != (split == "test"):
            return None
        a, b, c, d = map(int, row["puzzles"].split())
        problem = (
            f"Write an expression that equals 24. Use each of the numbers {a}, {b}, {c} and {d} exactly once, "
            "with only +, -, *, / and parentheses."
        )
        return example(f"game24-{rank}", problem, "24", Game24Task(numbers=(a, b, c, d)))

    return _convert(Source("game24/24.csv", "test-time-compute/game-of-24", "train"), options, build)


def _hotpotqa(options: Options, split: str) -> Iterator[dspy.Example]:
    def build(number: int, row: Cells) -> dspy.Example | None:
        if row["level"] != "hard":
            return None
        facts = {(title, int(index)) for title, index in _pairs(row["supporting_facts"], "sent_id")}
        passages = []
        for title, sentences in _pairs(row["context"], "sentences"):
            kept = [text for i, text in enumerate(sentences) if options.passages == "all" or (title, i) in facts]
            if kept:
                passages.append(f"{title}: {' '.join(text.strip() for text in kept)}")
        task = TextTask(passages=tuple(passages))
        return example(row.get("_id") or row["id"], row["question"], row["answer"], task, subject=row["type"])

    # The answers of HotpotQA's own test set are not public, so its development set stands in.
    file, hub_split = ("dev_distractor_hard", "validation") if split == "test" else ("train_hard", "train")
    source = Source(f"hotpotqa/{file}.jsonl.gz", "hotpotqa/hotpot_qa", hub_split, ("distractor",))
    return islice(_convert(source, options, build), _HOTPOTQA_TEST if split == "test" else None)


def _pairs(cell: Any, second: str) -> Iterable[Any]:
    """The authors list [title, value] pairs. The hub has one list of titles and one of values."""
    return zip(cell["title"], cell[second], strict=True) if isinstance(cell, dict) else cell


def _champ(options: Options, split: str) -> list[dspy.Example]:
    if options.data_dir is None:
        path = Path(str(files("champ_dataset") / "dataset_files" / "v0.json"))
    else:
        path = local_file(options.data_dir, "champ/v0.json.gz")
    values = [value for _, value in json_values(path)]
    try:
        (data,) = values
        notes = data["concepts"] | data["hints"]
        return [_champ_example(problem, notes) for problem in data["problems"].values()]
    except _LAYOUT_ERRORS as error:
        raise _layout_error(path, error, options) from error


def _champ_example(problem: Cells, notes: Cells) -> dspy.Example:
    steps = [step["_text"] for step in problem["solution"]["steps"]]
    shown = min(max(round(len(steps) / 3), 1), len(steps) - 1)  # The last step would give the answer away.
    hints = tuple(notes[name]["_text"] for name in dict.fromkeys(problem["ch_list"]))
    return example(
        problem["identifier"],
        problem["_text"],
        problem["_answer"].strip(),
        MathTask(hints=hints, opening="\n".join(steps[:shown])),
        solution="\n".join(steps),
        subject=problem["category"].replace("-", " "),
    )


def _shop(options: Options, split: str) -> Iterator[dspy.Example]:
    """Three house rules of an invented bicycle shop, written by a model. Only the worked solutions state them."""
    for _, row in json_values(Path(__file__).with_name("shop.jsonl")):
        if row["split"] == split:
            yield example(row["id"], row["problem"], row["answer"], solution=row["solution"], subject=row["subject"])


REGISTRY = {
    "champ": Benchmark(_champ, 270, trains_on_math=True),
    "math500": Benchmark(_math500, 500, trains_on_math=True),
    "math": Benchmark(_math, 5000, trains_on_math=True),
    "game24": Benchmark(_game24, 100),
    "gsm8k": Benchmark(_gsm8k, 1319),
    "aime": Benchmark(_aime, 933, trains_on_math=True),
    "aime2024": Benchmark(_aime2024, 30, trains_on_math=True),
    "aime2025": Benchmark(_aime2025, 30, trains_on_math=True),
    "arc": Benchmark(_arc, 1172, has_validation=True),
    "hotpotqa": Benchmark(_hotpotqa, _HOTPOTQA_TEST),
    "shop": Benchmark(_shop, 12, has_validation=True),
}
