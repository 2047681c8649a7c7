"""Which of a data set's problems a run takes."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path

import dspy

from metareason.data import fingerprint
from metareason.evaluate.problems import prepare
from metareason.evaluate.reading import read_header
from metareason.evaluate.records import HEADER_FILE

logger = logging.getLogger(__name__)


def sample(
    examples: Sequence[dspy.Example],
    limit: int | None,
    seed: int | None,
    folder: Path | None = None,
    program: dspy.Module | None = None,
) -> list[dspy.Example]:
    """A seeded sample, since files are often sorted by subject. With no limit or seed, all in their own order.

    All are shuffled before they are cut, so a larger limit extends a smaller one. With no seed, a run of `program`
    that was begun in `folder` keeps the order that it was begun in.
    """
    shuffled = list(examples)
    random.Random(seed or 0).shuffle(shuffled)
    if seed is not None:
        return shuffled[:limit]
    is_sample = limit is not None and limit < len(examples)
    usual, other = (shuffled, list(examples)) if is_sample else (list(examples), shuffled)
    if folder and not _was_begun_with(usual, folder, program) and _was_begun_with(other, folder, program):
        if is_sample:
            logger.warning("%s was begun with the first problems and not with a sample, so it goes on so.", folder)
        return other[:limit]
    return usual[:limit]


def _was_begun_with(examples: list[dspy.Example], folder: Path, program: dspy.Module | None) -> bool:
    if not (folder / HEADER_FILE).is_file():
        return False
    header = read_header(folder)
    return header.fingerprint == fingerprint(prepare(examples[: header.n], program))
