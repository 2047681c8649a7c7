"""Asking later roles as the next turn after an earlier one, so that an engine need not read back what it wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.adapters.base import Prompt
from dspy.lm15 import Message

from metareason.programs.prompts import Signature, user_text


@dataclass
class Conversation:
    """One role's prompt and reply, and the model that gave it."""

    opener: Signature
    model: str = ""
    exchange: Prompt | None = None

    def hear(self, model: str, signature: Signature, prompt: Prompt, reply: str) -> None:
        if signature is self.opener:
            self.model, self.exchange = model, Prompt((*prompt.messages, Message.assistant(reply)), prompt.system)

    def follow_up(self, model: str, signature: Signature, inputs: dict[str, Any], framed: bool) -> Prompt | None:
        """The exchange, then a turn without the problem and the plan, which it holds. None for another model."""
        if not self.exchange or model != self.model or signature is self.opener:
            return None
        turn = user_text(signature, {**inputs, "problem": "", "plan": ""}, framed)
        return Prompt((*self.exchange.messages, Message.user(turn)), self.exchange.system)


@contextmanager
def following(opener: Signature | None) -> Iterator[None]:
    """On llama.cpp, the roles of this block go on from the reply to `opener`, unless either has demonstrations."""
    with dspy.context(conversation=Conversation(opener) if opener else None):
        yield
