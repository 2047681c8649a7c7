"""Reading a reply: its thinking apart from its text, and how it ended."""

import re
from dataclasses import dataclass, replace

from dspy import lm15

CHARACTERS_A_TOKEN = 4

_TOO_LONG = {"length", "model_length", "max_tokens"}
_CUT_OFF = _TOO_LONG | {"content_filter", "abort", "insufficient_system_resource"}
_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "seed:think")} | {"[THINK]": "[/THINK]"}
_CHANNEL = re.compile(r"(?:<\|start\|>assistant)?<\|channel\|>(\w+)[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>")
_CHANNEL_END = re.compile(r"<\|(?:end|return|call)\|>")
# Harmony's channels, from a server that leaves out special tokens.
_BARE_CHANNELS = re.compile(r"(?s)analysis(.*)assistantfinal(.*)")
# The tokens with which chat templates end a turn, or begin the user's next.
_END_OF_TURN = re.compile(
    r"<\|(?:im_end|eot_id|eom_id|eot|end|return|endoftext|end_of_text|end_of_turn|END_OF_TURN_TOKEN|user)\|>"
    r"|<\|(?:im_start|start|start_header_id)\|>user|<start_of_turn>user|<end_of_turn>|<turn\|>|<eos>|</s>"
    r"|<｜(?:end▁of▁sentence|User)｜>"
)
# JSON can carry one, but no later prompt or file can.
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_SMALLEST_CONTEXT = 500


@dataclass(frozen=True)
class Reply:
    """A model's reply.

    Attributes:
        response: As DSPy gave it.
        text: What it says, without its thinking.
        thinking: As much of its thinking as the server shows.
        ending: Why the server ended it, in the server's word.
        prompt_tokens, completion_tokens: As the server counts them, or else estimated.
        limit: The `max_tokens` that was sent.
        limited_by: `role` or `budget`, if one of them set that limit.
        greedy: Whether it was asked for at temperature 0.
    """

    response: lm15.Response
    text: str
    thinking: str
    ending: str
    prompt_tokens: int
    completion_tokens: int
    limit: int | None
    limited_by: str | None
    greedy: bool

    @property
    def too_long(self) -> bool:
        """Whether it ran out of room."""
        return self.ending in _TOO_LONG

    @property
    def ended_by_server(self) -> bool:
        """Whether it ran out of room before the limit that was sent. A count misses few tokens, an estimate many."""
        share = 0.5 if self.response.usage.output_tokens is None else 0.95
        return self.too_long and (self.limit is None or self.completion_tokens < share * self.limit)

    def reached(self, limited_by: str) -> bool:
        """Whether it ended at a limit that `role` or `budget` set."""
        return self.too_long and self.limited_by == limited_by and not self.ended_by_server

    @property
    def usable_text(self) -> str | None:
        """The text, or at a role's limit its whole lines. None for any other reply that ended early."""
        if self.ending not in _CUT_OFF:
            return self.text
        lines = self.text.rpartition("\n")[0]
        return lines if self.too_long and self.limited_by == "role" and lines.strip() else None

    @property
    def cut_off(self) -> bool:
        """Whether it ended early and cannot be used."""
        return self.usable_text is None

    @property
    def thought(self) -> bool:
        """Whether the model thought, shown or not. Tokens that ran out and left no text went on hidden thinking."""
        hidden = self.too_long and not self.response.text and self.response.usage.output_tokens
        return bool(self.thinking or self.response.usage.reasoning_tokens or hidden)

    @property
    def reasoning_tokens(self) -> int:
        """The tokens of its thinking as the server counts them, or else by the thinking's share of the characters."""
        if counted := self.response.usage.reasoning_tokens:
            return counted
        if self.thought and not self.text:
            return self.completion_tokens
        return round(self.completion_tokens * len(self.thinking) / max(len(self.thinking + self.text), 1))

    @property
    def logprob(self) -> float | None:
        """The mean log-probability of its tokens, if the server gave them."""
        tokens = self.response.logprobs
        return sum(token.logprob for token in tokens) / len(tokens) if tokens else None

    def for_adapter(self) -> lm15.Response:
        """The response with only the usable text. Thinking stays a part of its own, for `dspy.Reasoning` fields."""
        text = self.usable_text or ""
        if text == (self.response.text or ""):
            return self.response
        others = [part for part in self.response.message.parts if part.type not in ("text", "thinking")]
        thinking = [lm15.ThinkingPart(self.thinking)] if self.thinking else []
        return replace(self.response, message=lm15.Message.assistant([*thinking, lm15.TextPart(text), *others]))


def read_reply(
    request: lm15.Request, response: lm15.Response, limit: int | None, limited_by: str | None, greedy: bool
) -> Reply:
    """Take the response to a request apart."""
    prompt, ending, counted = prompt_text(request), _ending(response), response.usage
    content = _HALF_A_CHARACTER.sub("\ufffd", response.text or "")
    apart = "\n".join(part.text for part in response.message.parts if part.type == "thinking").strip()
    apart = _HALF_A_CHARACTER.sub("\ufffd", apart)
    turn = first_turn(content, prompt)
    ending = ending if turn == content else "stop"
    inline, text = split_thinking(turn, prompt)
    thinking = "\n".join(filter(None, [apart, inline]))
    if apart and not text.strip() and ending not in _CUT_OFF and not response.tool_calls:
        thinking, text = split_thinking(first_turn(apart, prompt), prompt)  # The server took it all for thinking.
    read = estimate_tokens(prompt) if counted.input_tokens is None else counted.input_tokens
    written = estimate_tokens(apart + content) if counted.output_tokens is None else counted.output_tokens
    return Reply(response, text, thinking, ending, read, written, limit, limited_by, greedy)


def first_turn(content: str, prompt: str = "") -> str:
    """A text up to its first end-of-turn token. A token that the prompt holds is only being talked about."""
    ordinary = set(_END_OF_TURN.findall(prompt))
    if "<|channel|>" in content:  # Harmony also ends its thinking so.
        ordinary.add("<|end|>")
    if "<s>" in content.partition("</s>")[0]:  # HTML strikes text out so.
        ordinary.add("</s>")
    ends = (token.start() for token in _END_OF_TURN.finditer(content) if token[0] not in ordinary)
    return content[: next(ends, None)]


def split_thinking(content: str, prompt: str = "") -> tuple[str, str]:
    """The thinking that opens a text, and the rest. A tag that the prompt holds is asked for, and marks no thinking."""
    if _CHANNEL.search(content):
        before, *pieces = _CHANNEL.split(_CHANNEL_END.sub("", content))
        channels = [("analysis", before), *zip(pieces[::2], pieces[1::2], strict=True)]
        thinking = "\n".join(said for name, said in channels if name != "final")
        return thinking.strip(), "\n".join(said for name, said in channels if name == "final").strip()
    if bare := _BARE_CHANNELS.fullmatch(content):
        return bare[1].strip(), bare[2].strip()
    tags = {opens: closes for opens, closes in _TAGS.items() if opens not in prompt and closes not in prompt}
    opened = next((tag for tag in tags if content.lstrip().startswith(tag)), "")
    rest = content.lstrip().removeprefix(opened)
    if closes := [tag for tag in tags.values() if tag in rest]:
        thinking, _, text = rest.rpartition(max(closes, key=rest.rfind))
        return thinking.strip(), text.lstrip()
    return (rest.strip(), "") if opened else ("", content)


def is_failure(response: lm15.Response) -> bool:
    """Whether a gateway reported a failure as a success."""
    body = response.provider_data
    # Protocols other than chat completions keep their reply under these keys.
    no_choices = body is not None and not body.get("choices") and not {"output", "content", "candidates"} & set(body)
    empty = response.finish_reason == "stop" and not response.text
    return _ending(response) == "error" or (no_choices and empty)


def was_prompt_cut(request: lm15.Request, response: lm15.Response) -> bool:
    """Whether the server read fewer tokens than the prompt has words, as Ollama may behind a gateway."""
    return _SMALLEST_CONTEXT <= (response.usage.input_tokens or 0) < len(prompt_text(request).split())


def prompt_text(request: lm15.Request) -> str:
    """All the text that a request shows the model."""
    return str(request.system or "") + "".join(message.text or "" for message in request.messages)


def estimate_tokens(text: str) -> int:
    """A rough count of a text's tokens."""
    return len(text) // CHARACTERS_A_TOKEN


def _ending(response: lm15.Response) -> str:
    """Why the reply ended. DSPy and LiteLLM report any reason that OpenAI does not use as a normal stop."""
    choices = (response.provider_data or {}).get("choices")
    if response.finish_reason == "stop" and isinstance(choices, list) and choices and isinstance(choices[0], dict):
        native = (choices[0].get("provider_specific_fields") or {}).get("native_finish_reason")
        return str(native or choices[0].get("finish_reason"))
    return response.finish_reason
