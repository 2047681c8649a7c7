"""Ticket routing with house rules, which a scripted model knows only from an example or an instruction."""

import random
import re
from typing import Literal

import dspy

from support.scripted import scripted

RULES = {"refund": "legal", "password": "security", "invoice": "billing", "parcel": "shipping", "coupon": "marketing"}
Team = Literal["billing", "legal", "marketing", "security", "shipping"]


class Route(dspy.Signature):
    """Route the ticket."""

    ticket: str = dspy.InputField()
    team: Team = dspy.OutputField()


def tickets(count=60):
    topics = list(RULES)
    return [
        dspy.Example(ticket=f"Ticket {n} is about my {topics[n % 5]}.", team=RULES[topics[n % 5]]).with_inputs("ticket")
        for n in range(count)
    ]


def number(call):
    return int(re.findall(r"Ticket (\d+) is", call.last)[-1])


def reply(call, team):
    """In the form of DSPy's adapter, or of ours."""
    if call.role != "other":
        return f"Team: {team}"
    reasoning = "<plan>\nIt is plain.\n</plan>\n" if "<plan>" in call.system else ""
    return f"{reasoning}<team>\n{team}\n</team>"


def router():
    """It says `billing`, unless an earlier turn shows a ticket on the same topic."""

    def route(call):
        topic = re.findall(r"about my (\w+)", call.last)[-1]
        turns = zip(call.messages[:-1:2], call.messages[1::2], strict=False)
        shown = [said for asked, said in turns if topic in asked]
        return reply(call, re.findall("|".join(RULES.values()), shown[-1])[-1] if shown else "billing")

    return scripted(default=route)


def noisy(seed, without, with_examples):
    """It is right by chance, independently for each ticket and for each of the two kinds of prompt."""

    def route(call):
        n, is_shown = number(call), len(call.messages) > 1
        is_right = random.Random(f"{seed}/{n}/{is_shown}").random() < (with_examples if is_shown else without)
        return reply(call, list(RULES.values())[(n + (not is_right)) % 5])

    return scripted(default=route)
