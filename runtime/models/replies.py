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
# JSON can carry one, but no later prompt or file can.
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Reply:
    """A model's reply.

    Attributes:
        response: As DSPy gave it.
        text: What it says, without its thinking.
        thinking: As much of that as the server shows.
        thought: Whether the model thought, shown or not.
    """

    response: lm15.Response
    text: str
    thinking: str
    thought: bool

    @property
    def cut_off(self) -> bool:
        """Whether it ended early, for any reason."""
        return ending(self.response) in _CUT_OFF

    @property
    def too_long(self) -> bool:
        """Whether it ended at the limit on its length."""
        return ending(self.response) in _TOO_LONG

    @property
    def completion_tokens(self) -> int:
        """As the server counts them, or else estimated."""
        counted = self.response.usage.output_tokens
        return len(self.thinking + self.text) // CHARACTERS_A_TOKEN if counted is None else counted

    @property
    def reasoning_tokens(self) -> int:
        """As the server counts them, or else the thinking's share of the characters."""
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
        """The response with only `text` as its text. Thinking stays a part of its own, for `dspy.Reasoning` fields."""
        if self.text == (self.response.text or ""):
            return self.response
        others = [part for part in self.response.message.parts if part.type not in ("text", "thinking")]
        thinking = [lm15.ThinkingPart(self.thinking)] if self.thinking else []
        return replace(self.response, message=lm15.Message.assistant([*thinking, lm15.TextPart(self.text), *others]))


def read_reply(response: lm15.Response, prompt: str, *, thinks: bool) -> Reply:
    """Take a response apart. `thinks` says whether the model is already known to think."""
    apart = "\n".join(part.text for part in response.message.parts if part.type == "thinking").strip()
    inline, text = split_thinking(response.text or "", prompt)
    thinking, too_long = "\n".join(filter(None, [apart, inline])), ending(response) in _TOO_LONG
    thought = bool(thinking or response.usage.reasoning_tokens)
    if apart and not text.strip() and ending(response) not in _CUT_OFF and not response.tool_calls:
        thinking, text = split_thinking(apart, prompt)  # The server took the whole reply for thinking.
    elif too_long and not thought and thinks:  # Its template opened the tag, and it never got to close it.
        thinking, text, thought = text, "", True
    elif too_long and not text.strip() and response.usage.output_tokens:
        thought = True
    return Reply(response, _HALF_A_CHARACTER.sub("\ufffd", text), _HALF_A_CHARACTER.sub("\ufffd", thinking), thought)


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


def ending(response: lm15.Response) -> str:
    """Why the reply ended. DSPy and LiteLLM report any reason that OpenAI does not use as a normal stop."""
    choices = (response.provider_data or {}).get("choices")
    if response.finish_reason == "stop" and isinstance(choices, list) and choices and isinstance(choices[0], dict):
        native = (choices[0].get("provider_specific_fields") or {}).get("native_finish_reason")
        return str(native or choices[0].get("finish_reason"))
    return response.finish_reason


def is_failure(response: lm15.Response) -> bool:
    """Whether a gateway reported a failure as a success."""
    body = response.provider_data
    # Protocols other than chat completions keep their reply under these keys.
    no_choices = body is not None and not body.get("choices") and not {"output", "content", "candidates"} & set(body)
    empty = response.finish_reason == "stop" and not response.text
    return ending(response) == "error" or (no_choices and empty)
