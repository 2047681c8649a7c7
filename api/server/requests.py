"""Reading a request as a problem: what the chat and the responses routes share."""

import asyncio
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from fastapi import Request
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect

from metareason.metrics import Task, task_from_dict
from metareason.programs.core.program import LONGEST_PROBLEM, check_problem
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError
from metareason.server.errors import ApiError
from metareason.server.question import with_transcript

LARGEST_BODY = 1_000_000
_SECONDS_TO_SEND = 60

_Count = Annotated[int, Field(gt=0, strict=True)]
_Amount = Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]


class _Part(BaseModel):
    type: str
    text: str = ""


class Message(BaseModel):
    """One turn of a conversation."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None

    def text(self, param: str) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if any(part.type not in ("text", "input_text", "output_text") for part in self.content):
            raise ApiError(400, "Messages may hold only text.", "unsupported_value", param)
        return "\n".join(part.text for part in self.content)


class Asked(BaseModel):
    """The fields that both routes read. The rest, such as `temperature`, are ignored."""

    param: ClassVar[str]
    """The field that holds the conversation."""

    model: str | None = None
    stream: bool | None = None
    seed: Annotated[int, Field(strict=True)] | None = None
    store: bool | None = None
    task: dict[str, Any] | None = None
    budget_calls: _Count | None = None
    budget_tokens: _Count | None = None
    budget_dollars: _Amount | None = None
    budget_seconds: _Amount | None = None
    min_confidence: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    # To ignore a field such as this would be to return a reply of another shape than the client asked for.
    tool_choice: Literal["auto", "none"] | None = None

    def conversation(self) -> list[Message]:
        """One message or more."""
        raise NotImplementedError

    def budget(self) -> Budget:
        """What it may spend. Its seconds are kept by the server's clock, which starts before the program's."""
        return Budget(self.budget_calls, self.budget_tokens, self.budget_dollars)

    def named_task(self) -> Task | None:
        """The task, if it names one."""
        if self.task is None:
            return None
        try:
            return task_from_dict(self.task)
        except (InputError, TypeError) as error:
            raise ApiError(400, f"The task cannot be used: {error}", "invalid_value", "task") from None

    def problem(self) -> str:
        """The last message, after a transcript of the earlier ones."""
        *earlier, (role, problem) = [(each.role, each.text(self.param)) for each in self.conversation()]
        if role != "user" or not problem.strip():
            message = "The last message must be the user's, and hold the problem."
            raise ApiError(400, message, "invalid_value", self.param)
        problem = with_transcript([f"{role.capitalize()}: {text}" for role, text in earlier if text.strip()], problem)
        if len(problem) > LONGEST_PROBLEM:
            message = f"The messages have {len(problem):,} characters, and the limit is {LONGEST_PROBLEM:,}."
            raise ApiError(400, message, "context_length_exceeded", self.param)
        return check_problem(problem)


Body = TypeVar("Body", bound=Asked)


async def read_body(request: Request, kind: type[Body]) -> Body:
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
        return kind.model_validate_json(body.decode("utf-8-sig"))
    except UnicodeError:
        raise ApiError(400, "The request is not UTF-8 text.", "invalid_value") from None
    except ValidationError as error:
        raise _invalid(error) from None


def _invalid(error: ValidationError) -> ApiError:
    fault = error.errors()[0]
    place = list(map(str, fault["loc"]))
    message = f"{'.'.join(place) or 'The request'}: {fault['msg']}."
    return ApiError(400, message, "invalid_value", place[0] if place else None)
