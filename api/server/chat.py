"""The wire format of `/v1/chat/completions`."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from metareason.server.answer import ServedResult
from metareason.server.errors import ApiError
from metareason.server.requests import Asked, Message


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(Asked):
    param = "messages"

    messages: list[Message] = Field(min_length=1)
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    response_format: dict[str, Literal["text"]] | None = None

    def conversation(self) -> list[Message]:
        return self.messages


class ChatWriter:
    """Writes one chat completion, whole or in chunks."""

    def __init__(self, asked: ChatRequest, model: str) -> None:
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._with_usage = asked.stream_options and asked.stream_options.include_usage

    def whole(self, answer: ServedResult) -> dict[str, Any]:
        message = {"role": "assistant", "content": answer.content()}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(answer)}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(answer)}
        return {**self._head, **body, **answer.details()}

    def opening(self) -> Iterator[str]:
        yield self._chunk({"role": "assistant", "content": ""})

    def step(self, text: str) -> str:
        return self._chunk({"reasoning_content": text})

    def closing(self, answer: ServedResult) -> Iterator[str]:
        yield self._chunk({"content": answer.content()})
        yield self._chunk({}, _finish_reason(answer), **answer.details())
        if self._with_usage:
            yield self._chunk({}, choices=[], usage=_usage(answer))
        yield "data: [DONE]\n\n"

    def failure(self, error: ApiError) -> str:
        return f"data: {json.dumps(error.body())}\n\n"

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None, **fields: Any) -> str:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        chunk = {**self._head, "object": "chat.completion.chunk", "choices": [choice], **fields}
        return f"data: {json.dumps(chunk)}\n\n"


def _finish_reason(answer: ServedResult) -> str:
    return "length" if answer.was_cut_short else "stop"


def _usage(answer: ServedResult) -> dict[str, Any]:
    usage = answer.record.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
