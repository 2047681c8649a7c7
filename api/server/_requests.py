"""Reading a chat request as a problem."""

import asyncio
from typing import Any, Literal

from fastapi import Request
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect

from metareason.metrics import task_from_dict
from metareason.programs.core.program import LONGEST_PROBLEM, check_problem
from metareason.runtime.errors import InputError
from metareason.server._errors import ApiError

LARGEST_BODY = 1_000_000
_SECONDS_TO_SEND = 60


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if any(part.type != "text" for part in self.content):
            raise ApiError(400, "Messages may hold only text.", "unsupported_value", "messages")
        return "\n".join(part.text for part in self.content)


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """The fields that are read. The rest, such as `temperature`, are ignored."""

    messages: list[_Message] = Field(min_length=1)
    model: str | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    task: dict[str, Any] | None = None
    # To ignore these would be to return a reply of another shape than the client asked for.
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: dict[str, Literal["text"]] | None = None

    def inputs(self) -> dict[str, Any]:
        """The program's arguments."""
        if self.task is None:
            return {"problem": self._problem()}
        try:
            return {"problem": self._problem(), "task": task_from_dict(self.task)}
        except ValidationError as error:
            raise _invalid(error, "task") from None
        except (InputError, TypeError) as error:
            raise ApiError(400, f"The task cannot be used: {error}", "invalid_value", "task") from None

    def _problem(self) -> str:
        """The last message, after a transcript of the earlier ones."""
        *earlier, last = self.messages
        problem = last.text()
        if last.role != "user" or not problem.strip():
            raise ApiError(
                400, "The last message must be the user's, and hold the problem.", "invalid_value", "messages"
            )
        if said := [f"{each.role.capitalize()}: {each.text()}" for each in earlier if each.text().strip()]:
            problem = "\n\n".join(["Earlier in this conversation:", *said, f"The problem to solve now:\n{problem}"])
        if len(problem) > LONGEST_PROBLEM:
            message = f"The messages have {len(problem):,} characters, and the limit is {LONGEST_PROBLEM:,}."
            raise ApiError(400, message, "context_length_exceeded", "messages")
        return check_problem(problem)


async def read_chat(request: Request) -> ChatRequest:
    """The request's body. Reading stops at the limit on its size."""
    too_large = ApiError(413, f"The request is over the limit of {LARGEST_BODY:,} bytes.", "request_too_large")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_TO_SEND):
            async for piece in request.stream():
                body += piece
                if len(body) > LARGEST_BODY:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, f"The request did not arrive whole within {_SECONDS_TO_SEND} seconds.") from None
    try:
        return ChatRequest.model_validate_json(body.decode("utf-8-sig"))
    except UnicodeError:
        raise ApiError(400, "The request is not UTF-8 text.", "invalid_value") from None
    except ValidationError as error:
        raise _invalid(error) from None


def _invalid(error: ValidationError, *within: str) -> ApiError:
    fault = error.errors()[0]
    place = [*within, *map(str, fault["loc"])]
    message = f"{'.'.join(place) or 'The request'}: {fault['msg']}."
    return ApiError(400, message, "invalid_value", place[0] if place else None)
