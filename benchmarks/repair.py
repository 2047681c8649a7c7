"""Measure what carrying corrections does to recorded replies, and how often each doubt fires on them.

Usage: python benchmarks/repair.py [--shared DIR]

Only arithmetic is ever carried, so the slower algebra is checked on every twentieth reply.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from steps import read, share, shared_folder

from metareason.metrics import Grade, MathTask
from metareason.metrics.checks.doubts import SIGNS
from metareason.metrics.steps import check_equations

# Every file that has whole replies and gold answers.
REPLIES = (
    "gsm8k_smollm2",
    "gsm8k_gpt3",
    "bigbench_mistake_arithmetic",
    "mr_gsm8k_errors",
    "gsm8k_chat",
    "math500_gpt4",
    "math_qwen_8samples",
    "champ_first_wrong_step",
    "champ_gpt4_solutions",
    "omni_frontier",
)
TASK = MathTask()


def replies(shared: Path, name: str) -> Iterator[tuple[str, str, str]]:
    """Each reply in words, between its problem and its gold answer."""
    for row in read(shared, name):
        if row.get("form") != "code":
            for text in row.get("texts") or [row.get("text") or "\n".join(row.get("steps", ()))]:
                yield row["problem"], text, str(row["gold"])


def is_right(gold: str, text: str) -> bool:
    return TASK.grade(gold, TASK.extract(text)) is Grade.RIGHT


def count(shared: Path, name: str) -> Counter[tuple[str, bool]]:
    """How often each thing happened, to replies that were right and to those that were wrong."""
    counts: Counter[tuple[str, bool]] = Counter()
    for index, (problem, text, gold) in enumerate(replies(shared, name)):
        right, answer = is_right(gold, text), TASK.extract(text)
        refuted, sampled = check_equations(text).holds is False, index % 20 == 0
        check = TASK.check_working(problem, text) if refuted or sampled else None
        events = {
            "replies": True,
            "refuted": refuted,
            "sampled": sampled,
            "algebra": check and check.holds is False and not refuted,
            "turned": check and check.carried and is_right(gold, check.carried) != right,
            **{sign.__name__: answer and sign(problem, text, answer) for sign in SIGNS},
        }
        counts.update((event, right) for event, happened in events.items() if happened)
    return counts


def main() -> None:
    shared, counted = shared_folder(__doc__), {}
    print("| data | wrong replies refuted | right replies refuted | made right | made wrong |\n|---|---|---|---|---|")
    for name in REPLIES:
        counted[name] = counts = count(shared, name)
        refuted = " | ".join(share(counts["refuted", right], counts["replies", right]) for right in (False, True))
        print(f"| {name} | {refuted} | {counts['turned', False]} | {counts['turned', True]} |", flush=True)

    total = sum(counted.values(), Counter())
    by_algebra = (share(total["algebra", right], total["sampled", right]) for right in (False, True))
    print("\nRefuted by algebra alone: {} wrong replies and {} right ones.".format(*by_algebra))

    signs = [sign.__name__ for sign in SIGNS]
    print(f"\n| doubted among wrong / right replies | {' | '.join(signs)} |\n|---|{'---|' * len(signs)}")
    for name, counts in counted.items():
        cells = (
            " / ".join(f"{counts[sign, right] / (counts['replies', right] or 1):.1%}" for right in (False, True))
            for sign in signs
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
