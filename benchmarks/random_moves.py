"""A stand-in for a model in the Game of 24. It lists legal moves at random, which shows what the search does alone."""

import operator
import random
import re
from fractions import Fraction
from itertools import permutations
from typing import Any

import dspy

from metareason.runtime.models.chat import ChatEngine
from metareason.runtime.models.jobs import completion

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
PLAN = "Objective: make 24\nConcepts:\n1. Combine two numbers at a time.\nSub concepts:\n1. Try moves."


def legal_moves(numbers: list[Fraction]) -> dict[str, list[Fraction]]:
    """Every move with its right result, and the numbers that it leaves. Of `a + b` and `b + a` there is one."""
    moves = {}
    for a, b, *rest in permutations(numbers):
        for sign, operation in OPERATIONS.items():
            if not (sign in "+*" and a < b) and not (sign == "/" and b == 0):
                left, right = (str(n) if n >= 0 and n.denominator == 1 else f"({n})" for n in (a, b))
                moves[f"{left} {sign} {right} = {operation(a, b)}"] = [operation(a, b), *rest]
    return moves


def legal_steps(numbers: list[Fraction]) -> list[str]:
    """The lines that a model is asked for: one move, or both where three numbers are left."""
    moves = legal_moves(numbers)
    if len(numbers) != 3:
        return sorted(moves)
    return sorted(f"{move}, {last}" for move, left in moves.items() for last in legal_moves(left))


def random_mover(seed: int) -> dspy.LM:
    """Asked for moves, it gives them all in a random order, and the search takes as many as it asked for."""

    def send(body: dict[str, Any], timeout: float | None) -> dict[str, Any]:
        prompt = str(body["messages"][-1]["content"])
        text = PLAN if "oncepts:" in prompt else "I give up."
        if left := re.findall(r"State: The numbers left are ([-\d/ ]+)", prompt):
            moves = legal_steps([Fraction(number) for number in left[-1].split()])
            random.Random(f"{seed} {prompt}").shuffle(moves)
            text = "\n".join(["Calculation:", *moves])
        return completion({"content": text}, "stop", {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0})

    return dspy.LM("random/moves", engine=ChatEngine(send, "random moves", None), cache=False)
