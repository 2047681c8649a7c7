"""Reading a request: its body, its options, and a conversation as a problem."""

import asyncio
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from fastapi import Request
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from metareason.data.values import ATTACHMENT_MARK
from metareason.metrics import Task, task_from_dict
from metareason.programs.core.program import check_problem
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError
from metareason.server.errors import ApiError
from metareason.server.question import with_transcript

LARGEST_BODY = 1_000_000
LONGEST_TEXT = 100_000
_SECONDS_TO_SEND = 60
_MOST_FAULTS = 5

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


class Options(BaseModel):
    """What a request to any route may set."""

    seed: Annotated[int, Field(strict=True)] | None = None
    store: bool | None = None
    task: dict[str, Any] | None = None
    budget_calls: _Count | None = None
    budget_tokens: _Count | None = None
    budget_dollars: _Amount | None = None
    budget_seconds: _Amount | None = None
    min_confidence: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None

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


class Asked(Options):
    """The fields that the chat and the responses routes both read. The rest, such as `temperature`, are ignored."""

    param: ClassVar[str]
    """The field that holds the conversation."""

    model: str | None = None
    stream: bool | None = None
    # To ignore a field such as this would be to return a reply of another shape than the client asked for.
    tool_choice: Literal["auto", "none"] | None = None

    def conversation(self) -> list[Message]:
        """One message or more."""
        raise NotImplementedError

    def problem(self) -> str:
        """The last message, after a transcript of the earlier ones."""
        *earlier, (role, problem) = [(each.role, each.text(self.param)) for each in self.conversation()]
        if role != "user" or not problem.strip():
            message = "The last message must be the user's, and hold the problem."
            raise ApiError(400, message, "invalid_value", self.param)
        problem = with_transcript([f"{role.capitalize()}: {text}" for role, text in earlier if text.strip()], problem)
        check_length("messages", len(problem), self.param)
        return check_problem(problem)


def check_length(what: str, characters: int, param: str | None) -> None:
    """Raise `ApiError` if a request has more text than the server takes."""
    if characters > LONGEST_TEXT:
        message = f"The {what} have {characters:,} characters, and the limit is {LONGEST_TEXT:,}."
        raise ApiError(400, message, "context_length_exceeded", param)


Body = TypeVar("Body", bound=BaseModel)


async def read_body(request: Request, kind: type[Body], strict: bool = False) -> Body:
    """The request's body. Reading stops at the limit on its size. With `strict`, `"5"` is not a number."""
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
        text = body.decode("utf-8-sig")
        parsed = kind.model_validate_json(text, strict=strict or None)
    except UnicodeError:
        raise ApiError(400, "The request is not UTF-8 text.", "invalid_value") from None
    except ValidationError as error:
        raise _invalid(error, _MOST_FAULTS if strict else 1) from None
    except TypeError as error:  # `dspy.Image` and its like raise this of a key that they do not take.
        raise ApiError(400, f"The request cannot be read: {error!s:.200}", "invalid_value") from None
    for name, value in from_json(text).items():
        if ATTACHMENT_MARK.encode() in to_json(value):
            message = f"{name:.100}: It holds {ATTACHMENT_MARK}, which DSPy would take for an attached file."
            raise ApiError(400, message, "invalid_value", name[:100])
    return parsed


def _invalid(error: ValidationError, most: int) -> ApiError:
    """An error that names the first few fields at fault."""
    faults = error.errors()[:most]
    places = [[f"{part!s:.100}" for part in fault["loc"]] for fault in faults]
    said = [
        f"{'.'.join(place) or 'The request'}: {fault['msg']:.300}." for place, fault in zip(places, faults, strict=True)
    ]
    return ApiError(400, " ".join(said), "invalid_value", places[0][0] if places[0] else None)
