"""Measure how the time to check a working grows with its length, on texts made to be slow.

Usage: python benchmarks/check_time.py

The time of the SymPy worker is left out. It is asked about at most 40 claims of a text.
"""

import time

from metareason.metrics import MathTask, check_solution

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


def seconds(piece: str, size: int) -> float:
    body = "".join(piece.format(n=n) for n in range(size, 2 * size))[:size]
    text = f"3 * 4 = 14\n{body}\n14 + 1 = 15\nThe answer is 15."
    start = time.process_time()
    MathTask().check_working("What is 3 * 4 + 1?", text)
    check_solution("What is 3 * 4 + 1?", [f"Then x = {body}"])
    return time.process_time() - start


def main() -> None:
    check_solution("", "Expanding, (x + 1)^2 = x^2 + 1.")  # Starts the worker.
    sizes = " | ".join(f"{size:,}" for size in SIZES)
    print(f"| CPU seconds for so many characters | {sizes} |\n|---|{'---|' * len(SIZES)}")
    for name, piece in PIECES.items():
        print(f"| {name} | {' | '.join(f'{seconds(piece, size):.2f}' for size in SIZES)} |", flush=True)


if __name__ == "__main__":
    main()
