"""Asking a model behind a loopback server."""

import itertools
import uuid

import dspy

import metareason as mr
from metareason.programs.core.role import Role
from metareason.programs.storage.catalog import PROGRAMS

PROBLEM = "What is six times seven?"
RIGHT = "The answer is: 42"


def served(server, route="", **settings):
    """A model with a name, and so a cache, of its own."""
    return mr.lm(f"{route}{uuid.uuid4().hex}", api_base=server.url, **settings)


def solve(lm, name="cot-sc", **settings):
    with dspy.context(lm=lm):
        return PROGRAMS[name](**settings)(problem=PROBLEM)


def ask(lm, question=PROBLEM, **role):
    """The text of one role's reply."""
    with dspy.context(lm=lm):
        return Role("asker", dspy.Signature("question -> text"), **role)(question=question).text


def in_turn(*replies):
    """A server's replies in order. The last repeats."""
    rest = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda body: next(rest)


def listing(*names, **entry):
    """The `pages` of a server that lists these models."""
    return {"/v1/models": {"data": [{"id": name, **entry} for name in names]}}
