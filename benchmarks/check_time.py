"""Measure how the time of the checks, of extraction and of maj@k grows, on inputs made to be slow.

Usage: python benchmarks/check_time.py

The time of the SymPy worker is left out. It is asked about at most 40 claims of a text.
"""

import time
from math import isqrt

from metareason.evaluate.statistics import majority_at_k
from metareason.metrics import MathTask, check_solution, extract_answer

SIZES = (6_000, 48_000)
# Each is repeated, with a rising number for {n}.
PIECES = {
    "sound sums": "{n} + 1 - 1 = {n}. ",
    "false sums": "{n} * 3 = 1{n}1. ",
    "one slip, mentioned often": "so 14 and ",
    "false sums in other notations": "pages 1-{n} + 1.200 + 3 000\n- 5 = 7.\n",
    "long decimals": "0.333 * 1.4142 * 2.718 * 0.667 * {n} = 1. ",
    "one long chain": "x + {n} = ",
    "equations": "\\[ 2x + {n} = 4 \\] so ",
    "digits and commas": "1,000,",
    "open brackets": "(\\frac{{",
    "boxes": "\\boxed{{{n}}} ",
    "spaces": " ",
    "line breaks": "\n- ",
    "letters": "ab",
}
# Each is repeated at each place of a reply.
RUNS = (*" \t\n.*-_#$\\({[)=,:<>|1a", " \n", "1 ")
PLACES = ("So it is{}4 x", "The answer is{}4 x", "\\boxed{{4{}x}} so")
EPOCHS = (256, 512, 1024)
# From the number of epochs, the votes of the right answer and of each wrong one.
VOTES = {
    "mostly right": lambda n: (3 * n // 4, [n // 8, n // 16, n // 16]),
    "every wrong answer differs": lambda n: (n // 2, [1] * (n // 2)),
    "wrong answers of every size": lambda n: (n // 2, list(range(1, isqrt(n)))),
}


def seconds(piece: str, size: int) -> float:
    body = "".join(piece.format(n=n) for n in range(size, 2 * size))[:size]
    text = f"3 * 4 = 14\n{body}\n14 + 1 = 15\nThe answer is 15."
    start = time.process_time()
    MathTask().check_working("What is 3 * 4 + 1?", text)
    check_solution("What is 3 * 4 + 1?", [f"Then x = {body}"])
    return time.process_time() - start


def extraction_seconds(run: str, size: int) -> float:
    start = time.process_time()
    for place in PLACES:
        extract_answer(place.format(run * (size // len(run))))
    return (time.process_time() - start) / len(PLACES)


def majority_seconds(right: int, wrong: list[int], n: int) -> float:
    """The time for one problem: k is 2, 4, 8 and so on up to `n`."""
    start = time.process_time()
    for power in range(1, n.bit_length()):
        majority_at_k(right, wrong, n, 2**power)
    return time.process_time() - start


def main() -> None:
    check_solution("", "Expanding, (x + 1)^2 = x^2 + 1.")  # Starts the worker.
    sizes = " | ".join(f"{size:,}" for size in SIZES)
    print(f"| CPU seconds for so many characters | {sizes} |\n|---|{'---|' * len(SIZES)}")
    for name, piece in PIECES.items():
        print(f"| {name} | {' | '.join(f'{seconds(piece, size):.2f}' for size in SIZES)} |", flush=True)
    slowest = (max(extraction_seconds(run, size) for run in RUNS) for size in SIZES)
    print(f"| extraction, the slowest of {len(RUNS)} runs | {' | '.join(f'{each:.2f}' for each in slowest)} |")

    majority_at_k(1, [1], 2, 2)  # Imports NumPy.
    print(f"\n| maj@k, CPU seconds for so many epochs | {' | '.join(map(str, EPOCHS))} |\n|---|{'---|' * len(EPOCHS)}")
    for name, votes in VOTES.items():
        print(f"| {name} | {' | '.join(f'{majority_seconds(*votes(n), n):.2f}' for n in EPOCHS)} |", flush=True)


if __name__ == "__main__":
    main()
