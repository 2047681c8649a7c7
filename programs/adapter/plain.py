"""The adapter that small models can follow."""

from collections.abc import Mapping
from typing import Any

import dspy
from dspy.adapters.base import Prompt
from dspy.clients.requests import CLIENT_KEYS, build_request
from dspy.lm15 import Message
from dspy.utils.exceptions import AdapterParseError

from metareason.programs.adapter.conversation import Conversation
from metareason.programs.adapter.grammar import first_words, frame_of
from metareason.programs.adapter.prompts import Signature, marked, reply_text, system_text, user_text
from metareason.programs.adapter.replies import read_reply
from metareason.runtime.models.chat import LlamaEngine
from metareason.signatures.frame import Earlier, Opening


class PlainAdapter(dspy.Adapter):
    """Short prompts in plain language, and lenient reading of replies.

    What stays the same comes first, so that a server can reuse the prefix: instructions, then demonstrations as
    earlier turns, then the problem, then the working. On llama.cpp a grammar holds the reply to its frame, and
    working that is to be continued is given as the start of the reply.
    """

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: Signature,
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        field = marked(signature.input_fields, Opening)
        opening = inputs.get(field, "") if field else ""
        on_llama = isinstance(lm.engine, LlamaEngine)
        frame = frame_of(signature, inputs) if on_llama and not opening else None
        earlier = marked(signature.input_fields, Earlier) if frame else None
        replied = {name: "" for name in (field, earlier) if name and on_llama}
        shown = {**inputs, **replied}
        talk: Conversation | None = dspy.settings.get("conversation") if on_llama and not demos else None
        follow_up = talk.follow_up(lm.model, signature, shown, bool(frame)) if talk else None
        prompt = asked = follow_up or self.format(signature, demos, shown, bool(frame))
        lead = ""
        if frame:
            lead = "".join(f"{frame.opening} {line}\n" for line in inputs.get(earlier or "", "").splitlines())
            opening, lm_kwargs = frame.opening, {**lm_kwargs, "grammar": frame.grammar}
        elif on_llama:
            opening = opening or first_words(signature)
        if on_llama and opening:
            prompt = Prompt((*prompt.messages, Message.assistant(lead + opening)), prompt.system)
        options = {key: value for key, value in lm_kwargs.items() if key in {"cache", "rollout_id", *CLIENT_KEYS}}
        text = lm(build_request(lm, prompt, lm_kwargs), **options).text or ""
        text = text.removeprefix(lead)
        if opening and not text.startswith(opening.rstrip()):
            if not on_llama:
                self.parse(signature, text)  # An empty reply must not pass for the opening.
            text = opening + ("" if on_llama else "\n") + text
        outputs = self.parse(signature, text)
        if talk:
            talk.hear(lm.model, signature, asked, text)
        return [outputs]

    def format(
        self, signature: Signature, demos: list[dict[str, Any]], inputs: dict[str, Any], framed: bool = False
    ) -> Prompt:
        opening = marked(signature.input_fields, Opening) or ""
        messages = []
        for demo in map(dict, demos):
            # A demonstration's working is whole, so its opening would only repeat it.
            asked, replied = user_text(signature, {**demo, opening: ""}, framed), reply_text(signature, demo)
            if asked and replied:
                messages += [Message.user(asked), Message.assistant(replied)]
        messages.append(Message.user(user_text(signature, inputs, framed)))
        return Prompt(tuple(messages), system_text(signature, inputs, framed) or None)

    def format_field_with_value(self, values: Mapping[Any, Any], **options: Any) -> str:
        """DSPy's `DummyLM` has the adapter write its replies."""
        return dspy.XMLAdapter().format_field_with_value(values)

    def parse(self, signature: Signature, completion: str) -> dict[str, Any]:
        try:
            return read_reply(signature, completion)
        except ValueError as error:
            raise AdapterParseError(type(self).__name__, signature, completion, str(error)) from error
