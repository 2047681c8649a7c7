"""Keep training, validation and test problems apart."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import dspy

_SEED = b"metareason-1"
_MOST_VALIDATION = 500
_DRAWING = re.compile(r"\[asy\].*?\[/asy\]", re.DOTALL)
_TOKEN = re.compile(r"\\[a-z]+|[^\W\d_]+|\d+")
_RUN = 4
_SHARED = 0.6


def without_repeats(examples: Iterable[dspy.Example], held_out: Iterable[dspy.Example]) -> list[dspy.Example]:
    """Each problem once, and none that is held out. Letter case and spaces do not count."""
    seen = {_plain(item) for item in held_out}
    kept = []
    for item in examples:
        if (text := _plain(item)) not in seen:
            seen.add(text)
            kept.append(item)
    return kept


def without_lookalikes(examples: Iterable[dspy.Example], held_out: Iterable[dspy.Example]) -> list[dspy.Example]:
    """Drop problems that share most of their wording with a held-out one.

    MATH took problems from the same contests as other benchmarks, but typeset and edited them differently. Losing a
    training problem that merely looks alike costs little.
    """
    holders = defaultdict(list)
    sizes = []
    for index, item in enumerate(held_out):
        runs = _runs(item)
        sizes.append(len(runs))
        for run in runs:
            holders[run].append(index)

    def is_new(item: dspy.Example) -> bool:
        runs = _runs(item)
        shared = Counter(index for run in runs for index in holders.get(run, ()))
        return all(2 * count < _SHARED * (len(runs) + sizes[index]) for index, count in shared.items())

    return list(filter(is_new, examples))


def carve(examples: Iterable[dspy.Example], split: str) -> list[dspy.Example]:
    """The `train` or `validation` part of some training problems. Validation is a fifth, and at most 500.

    The order comes from a hash of each problem, so it depends on neither the source's order nor Python's version, and
    the first few problems are a fair sample.
    """
    ordered = sorted(examples, key=lambda item: hashlib.sha256(_SEED + _plain(item).encode()).digest())
    size = min(len(ordered) // 5, _MOST_VALIDATION)
    return ordered[:size] if split == "validation" else ordered[size:]


def _plain(item: dspy.Example) -> str:
    texts = [str(value) for name, value in item.inputs().items() if isinstance(value, str) or name != "task"]
    return " ".join(" ".join(texts).casefold().split())


def _runs(item: dspy.Example) -> set[tuple[str, ...]]:
    """Every run of a few words and numbers, without drawings, LaTeX commands or punctuation."""
    words = [word for word in _TOKEN.findall(_DRAWING.sub(" ", item.problem).casefold()) if word[0] != "\\"]
    return {tuple(words[start : start + _RUN]) for start in range(len(words) - _RUN + 1)}
