"""Asking a role as the next turn after an earlier one, so that an engine need not read back what it wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dspy
from dspy.adapters.base import Prompt
from dspy.lm15 import Message

from metareason.programs.adapter.prompts import Signature, marked, user_text
from metareason.signatures.frame import Quoted


class Conversation:
    """The exchanges of one branch, which begin with the role that completes its plan."""

    def __init__(self, opener: Signature) -> None:
        self._opener = opener
        self._openings: dict[str, Prompt] = {}  # By model: another would have to read it all.
        self._by_reply: dict[tuple[str, str], Prompt] = {}

    def hear(self, model: str, signature: Signature, prompt: Prompt, reply: str) -> None:
        exchange = Prompt((*prompt.messages, Message.assistant(reply)), prompt.system)
        if signature is self._opener:
            self._openings[model] = exchange
        else:
            self._by_reply[model, reply.strip()] = exchange

    def follow_up(self, model: str, signature: Signature, inputs: dict[str, Any], framed: bool) -> Prompt | None:
        """An earlier exchange, then a turn with only the inputs that it lacks. None if there is none to go on from."""
        exchange, known = self._openings.get(model), dict.fromkeys(self._opener.input_fields, "")
        if not exchange or signature is self._opener:
            return None
        quoted = marked(signature.input_fields, Quoted)
        if quoted and (source := self._by_reply.get((model, inputs[quoted]))):
            exchange, known[quoted] = source, ""
        turn = Message.user(user_text(signature, inputs | known, framed))
        return Prompt((*exchange.messages, turn), exchange.system)


@contextmanager
def following(opener: Signature | None) -> Iterator[None]:
    """On llama.cpp, the roles of this block go on from the reply to `opener`, unless either has demonstrations."""
    with dspy.context(conversation=Conversation(opener) if opener else None):
        yield
