"""Tell a benchmark's name from a hub data set and a file, and load it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import dspy

from metareason.data.benchmarks import REGISTRY, Options
from metareason.data.choices import ANSWER_KINDS
from metareason.data.fields import Fields, examples_for
from metareason.data.own import ANSWER_NAMES, PROBLEM_NAMES, Columns
from metareason.data.rows import check_size, with_data
from metareason.data.sources import download, hub_rows
from metareason.data.splits import carve, without_repeats
from metareason.data.tables import read_table
from metareason.runtime.errors import InputError

BENCHMARKS = tuple(REGISTRY)
_SPLITS = ("train", "validation", "test")
_HUB_NAME = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)(?::(.+))?")


def load(
    name_or_file: str | os.PathLike[str],
    split: str = "test",
    data_dir: str | os.PathLike[str] | None = None,
    *,
    problem_column: str | None = None,
    answer_column: str | None = None,
    context_columns: Sequence[str] = (),
    answer_kind: str | None = None,
    passages: str = "supporting",
    fields: Fields | None = None,
) -> list[dspy.Example]:
    """Load problems as examples whose inputs are `problem` and `task`.

    Each has a unique `id` and an `answer` (None where the data has none), and where the data has them a `solution`,
    a `subject` and a `level`. All of these are text.

    Args:
        name_or_file: One of `BENCHMARKS`, `sample`, `hf:owner/name[:config]`, or a CSV, TSV, JSON, JSONL, Parquet or
            xlsx file.
        split: `train`, `validation` or `test`. A file, `sample` and a hub data set with one split come whole.
        data_dir: A folder to read benchmarks from, in place of the hub.
        problem_column: The column of problems, if it is not named `problem`, `question`, `prompt` or `messages`.
        answer_column: The column of answers, if it is not named `answer` or `solution`. In any column's name, a dot
            reaches into an object, as in `reward_model.ground_truth`.
        context_columns: Further columns that the model is to see. They are put before the problem, under their names.
        answer_kind: How the answers to multiple-choice questions name an option: by its `label`, by its `text`, or by
            an index from 0 or 1 (`index0`, `index1`). It is needed only if the file could mean more than one of these.
        passages: What HotpotQA's `search` looks through: the `supporting` facts or `all` passages.
        fields: A program's own inputs and outputs. The examples of a file or a hub data set then have those in place
            of `problem`, `task` and `answer`, each read as its type from the column of its name.

    Raises:
        InputError: The name, an option or the file cannot be used.
        MetareasonError: A download failed.
    """
    name = os.fspath(name_or_file)
    if split not in _SPLITS:
        raise InputError(f"There is no split named {split!r}. Choose from {', '.join(_SPLITS)}.")
    if passages not in ("supporting", "all"):
        raise InputError(f"passages must be 'supporting' or 'all', not {passages!r}.")
    if answer_kind not in (None, *ANSWER_KINDS):
        raise InputError(f"answer_kind must be one of {', '.join(ANSWER_KINDS)}, not {answer_kind!r}.")
    context = (context_columns,) if isinstance(context_columns, str) else tuple(context_columns or ())
    columns = Columns(problem_column, answer_column, context, answer_kind)
    if name in REGISTRY:
        if problem_column or answer_column or context or answer_kind:
            raise InputError(f"The columns of {name} are fixed. Name columns only for a file or an hf: data set.")
        folder = None if data_dir is None else Path(os.path.expanduser(data_dir))
        if folder is not None and not os.path.isdir(folder):
            raise InputError(f"The data folder {folder} does not exist.")
        if examples := REGISTRY[name].load(Options(folder, passages), split):
            return examples
        raise InputError(f"The {split} split of {name} has no problems in {folder or 'its source'}.")
    if name.startswith("hf:"):
        return _from_hub(name, split, columns, fields)
    path = Path(__file__).with_name("sample.jsonl") if name == "sample" else Path(os.path.expanduser(name))
    if not os.path.isfile(path):
        raise InputError(
            f"{name!r} is neither a file nor a data set. Give a file, hf:owner/name, or one of "
            f"sample, {', '.join(BENCHMARKS)}."
        )
    names = [*filter(None, [problem_column, answer_column]), *(fields.inputs if fields else ())]
    table = read_table(path, [*names, *PROBLEM_NAMES, *ANSWER_NAMES])
    return examples_for(str(path), table.rows, columns, fields, semicolons=table.delimiter == ";")


def _from_hub(name: str, split: str, columns: Columns, fields: Fields | None) -> list[dspy.Example]:
    match = _HUB_NAME.fullmatch(name)
    if not match:
        raise InputError(f"{name!r} is not of the form hf:owner/name or hf:owner/name:config.")
    way_out = "Check hf:owner/name:config, or save the data as a file and give that (--data-dir is for benchmarks)."
    splits = download(match[1], match[2], way_out)

    def read(part: str) -> list[dspy.Example]:
        source = f"{name} ({part})"
        check_size(source, rows=len(splits[part]))
        return examples_for(source, with_data(hub_rows(source, splits[part])), columns, fields)

    if len(splits) == 1:
        return read(next(iter(splits)))
    carved = split != "test" and "validation" not in splits
    part = "train" if carved else split
    if part not in splits:
        raise InputError(f"{name} has no split named {part!r}, only {', '.join(map(str, splits))}.")
    if part == "test":
        return read(part)
    held_out = [item for later in _SPLITS[_SPLITS.index(part) + 1 :] if later in splits for item in read(later)]
    examples = without_repeats(read(part), held_out)
    return carve(examples, split) if carved else examples
