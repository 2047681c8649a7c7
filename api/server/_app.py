"""The routes."""

import time
from typing import Any

import dspy
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException

from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError
from metareason.server._access import check_access
from metareason.server._errors import ApiError, explain
from metareason.server._replies import Reply
from metareason.server._requests import read_chat
from metareason.server._solver import Solver

_ANY_PROGRAM = "metareason"


def create_app(
    program: dspy.Module,
    *,
    name: str = _ANY_PROGRAM,
    api_key: str | None = None,
    concurrency: int = 8,
    queue: int = 128,
    request_tokens: int = 200_000,
    request_seconds: float = 600,
) -> FastAPI:
    """An ASGI application that serves a program as a chat model. Set DSPy's model before calling this.

    Args:
        program: Called with `problem`. Its result has `answer`, and may have `solution`.
        name: The model name that clients ask for. `metareason` always works too.
        api_key: What clients must send. With none, only this machine is answered.
        concurrency: The most problems being solved at once, and the most requests in flight to the model.
        queue: The most requests that wait for their turn.
        request_tokens, request_seconds: The budget of one request, checked before each call to the model.

    Example:
        >>> uvicorn.run(create_app(MyProgram()), port=8000)
    """
    if not isinstance(program, dspy.Module):
        raise InputError(f"Only a program can be served, not {program!r}. Build one, or use metareason.load(path).")
    if concurrency < 1 or queue < 0:
        raise InputError(f"The concurrency must be 1 or more and the queue 0 or more, not {concurrency} and {queue}.")
    solver = Solver(program, Budget(tokens=request_tokens, seconds=request_seconds), concurrency, queue)
    card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "metareason"}

    async def admit(request: Request) -> None:
        check_access(request, api_key)

    def check_model(asked: str | None) -> None:
        if asked not in (None, name, _ANY_PROGRAM):
            raise ApiError(
                404, f"There is no model {asked!r:.100}. This server has {name!r}.", "model_not_found", "model"
            )

    app = FastAPI(openapi_url=None)
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(admit)])

    @app.exception_handler(HTTPException)
    @app.exception_handler(Exception)
    async def refuse(request: Request, error: Exception) -> Response:
        return explain(error).response()

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @v1.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [card]}

    @v1.get("/models/{asked:path}")
    async def model(asked: str) -> dict[str, Any]:
        check_model(asked)
        return card

    @v1.post("/chat/completions")
    async def complete(request: Request) -> Response:
        chat = await read_chat(request)
        check_model(chat.model)
        return Reply(solver, chat, name)

    app.include_router(v1)
    return app
