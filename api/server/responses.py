"""The wire format of `/v1/responses`."""

import itertools
import json
import time
import uuid
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from metareason.server.answer import ServedResult
from metareason.server.errors import ApiError
from metareason.server.requests import Asked, Message


class _Text(BaseModel):
    format: dict[str, Literal["text"]] | None = None


class ResponsesRequest(Asked):
    param = "input"

    input: list[Message] = Field(min_length=1)
    instructions: str | None = None
    text: _Text | None = None
    background: Literal[False] | None = None
    previous_response_id: None = None
    stored_conversation: None = Field(None, alias="conversation")
    prompt: None = None

    @field_validator("input", mode="before")
    @classmethod
    def _as_messages(cls, given: Any) -> Any:
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        if isinstance(given, list):  # Clients send our earlier output back whole.
            return [item for item in given if not (isinstance(item, dict) and item.get("type") == "reasoning")]
        return given

    @field_validator("previous_response_id", "stored_conversation", "prompt", mode="before")
    @classmethod
    def _refuse_what_is_stored(cls, given: Any) -> None:
        if given is not None:
            raise ValueError("this server stores nothing, so send the whole conversation as `input`")

    def conversation(self) -> list[Message]:
        return [Message(role="system", content=self.instructions), *self.input]


class ResponsesWriter:
    """Writes one response, whole or as events. A stream has a reasoning item, with the steps, before its message."""

    def __init__(self, asked: ResponsesRequest, model: str) -> None:
        name = uuid.uuid4().hex
        self._reasoning = {"id": f"rs_{name}", "type": "reasoning", "summary": []}
        self._message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "content": []}
        self._in_summary = {"item_id": f"rs_{name}", "output_index": 0, "summary_index": 0}
        self._in_message = {"item_id": f"msg_{name}", "output_index": 1, "content_index": 0}
        self._steps: list[str] = []
        self._numbers = itertools.count()
        self._head = {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "instructions": asked.instructions,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "parallel_tool_calls": False,
            "tool_choice": "none",
            "tools": [],
        }

    def whole(self, answer: ServedResult) -> dict[str, Any]:
        # Clients take an incomplete response for a lost one, so the best answer within a budget is complete.
        lost = answer.was_cut_short
        status = "incomplete" if lost else "completed"
        return {
            **self._head,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if lost else None,
            "output": [{**self._message, "status": status, "content": [_output_text(answer.content())]}],
            "usage": _usage(answer),
            **answer.details(),
        }

    def opening(self) -> Iterator[str]:
        yield self._event("response.created", response=self._head)
        yield self._event("response.in_progress", response=self._head)
        yield self._event("response.output_item.added", output_index=0, item=self._reasoning)
        yield self._event("response.reasoning_summary_part.added", **self._in_summary, part=_summary_text(""))

    def step(self, text: str) -> str:
        self._steps.append(text)
        return self._event("response.reasoning_summary_text.delta", **self._in_summary, delta=text)

    def closing(self, answer: ServedResult) -> Iterator[str]:
        steps, text, response = "".join(self._steps), answer.content(), self.whole(answer)
        reasoning, [message] = {**self._reasoning, "summary": [_summary_text(steps)]}, response["output"]
        yield self._event("response.reasoning_summary_text.done", **self._in_summary, text=steps)
        yield self._event("response.reasoning_summary_part.done", **self._in_summary, part=_summary_text(steps))
        yield self._event("response.output_item.done", output_index=0, item=reasoning)
        yield self._event("response.output_item.added", output_index=1, item={**self._message, "status": "in_progress"})
        yield self._event("response.content_part.added", **self._in_message, part=_output_text(""))
        yield self._event("response.output_text.delta", **self._in_message, delta=text, logprobs=[])
        yield self._event("response.output_text.done", **self._in_message, text=text, logprobs=[])
        yield self._event("response.content_part.done", **self._in_message, part=_output_text(text))
        yield self._event("response.output_item.done", output_index=1, item=message)
        yield self._event(f"response.{response['status']}", response={**response, "output": [reasoning, message]})

    def failure(self, error: ApiError) -> str:
        # The documented event is flat, but OpenAI's library raises only on an `error` object.
        return self._event("error", code=error.code, message=error.detail, param=error.param, **error.body())

    def _event(self, kind: str, **fields: Any) -> str:
        event = {"type": kind, "sequence_number": next(self._numbers), **fields}
        return f"event: {kind}\ndata: {json.dumps(event)}\n\n"


def _output_text(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": []}


def _summary_text(text: str) -> dict[str, str]:
    return {"type": "summary_text", "text": text}


def _usage(answer: ServedResult) -> dict[str, Any]:
    usage = answer.record.usage
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.tokens,
    }
