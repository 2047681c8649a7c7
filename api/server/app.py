"""The routes."""

import time
from collections.abc import Callable, Mapping
from math import inf
from typing import Any, TypeVar

import dspy
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from metareason.evaluate.problems import Caller
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError
from metareason.server.access import check_access
from metareason.server.chat import ChatRequest, ChatWriter
from metareason.server.clock import Clock, patience_of
from metareason.server.errors import ApiError, explain
from metareason.server.monitoring import Metrics, Monitored
from metareason.server.openapi import openapi_document
from metareason.server.programs import Endpoint
from metareason.server.readiness import Readiness
from metareason.server.requests import Asked, Options, read_body
from metareason.server.responses import ResponsesRequest, ResponsesWriter
from metareason.server.sending import LiveResponse, Writer
from metareason.server.workers import Workers, order_for_inputs, order_for_text

_FIRST_PROGRAM = "metareason"

Body = TypeVar("Body", bound=Asked)


def create_app(
    program: dspy.Module | Mapping[str, dspy.Module],
    *,
    name: str = _FIRST_PROGRAM,
    api_key: str | None = None,
    concurrency: int = 8,
    queue: int = 128,
    request_tokens: int = 200_000,
    request_seconds: float = 540,
    cache: bool = False,
) -> FastAPI:
    """An ASGI application that serves programs as OpenAI models, and with their own fields at `/v1/programs/NAME`.

    Set DSPy's model before calling this.

    Args:
        program: Any DSPy module. Or several, by model name.
        name: The model name of a lone program. `metareason` always works too, and means the first.
        api_key: What clients must send. With none, only this machine is answered.
        concurrency: The most problems being solved at once, and the most requests in flight to the model.
        queue: The most requests that wait for their turn.
        request_tokens: The budget of one request.
        request_seconds: Its time, from its arrival. The default ends before the 600 s that clients wait.
        cache: Whether to keep the model's replies on disk, which hold clients' text, and to answer repeats from there.

    Example:
        >>> uvicorn.run(create_app({"quick": CoT(), "careful": Auto()}), port=8000)
    """
    programs = dict(program) if isinstance(program, Mapping) and program else {name: program}
    for each in programs.values():
        if not isinstance(each, dspy.Module):
            raise InputError(f"Only a program can be served, not {each!r}. Build one, or use metareason.load(path).")
        Caller(each)  # One that no request could call is refused now.
    endpoints = {served_as: Endpoint(served_as, each) for served_as, each in programs.items()}
    if concurrency < 1 or queue < 0:
        raise InputError(f"The concurrency must be 1 or more and the queue 0 or more, not {concurrency} and {queue}.")
    metrics, readiness, created = Metrics(), Readiness(programs.values()), int(time.time())
    workers = Workers(Budget(tokens=request_tokens, seconds=request_seconds), concurrency, queue, cache, metrics)

    async def admit(request: Request) -> None:
        check_access(request, api_key)

    def model_named(asked: str | None) -> str:
        if asked is not None and asked in programs:
            return asked
        if asked in (None, _FIRST_PROGRAM):
            return next(iter(programs))
        message = f"There is no model {asked!r:.100}. This server has {', '.join(map(repr, programs))}."
        raise ApiError(404, message, "model_not_found", "model")

    def card(model: str) -> dict[str, Any]:
        return {"id": model, "object": "model", "created": created, "owned_by": "metareason"}

    def clock_for(options: Options, arrived: float, patience: float) -> Clock:
        return Clock.started(arrived, min(request_seconds, options.budget_seconds or inf), patience)

    async def reply(request: Request, kind: type[Body], writer: Callable[[Body, str], Writer]) -> LiveResponse:
        arrived = time.monotonic()
        asked = await read_body(request, kind)
        model = model_named(asked.model)
        patience = inf if asked.stream else patience_of(request)  # Each event of a stream renews it.
        clock, wire = clock_for(asked, arrived, patience), writer(asked, model)
        order = order_for_text(asked.problem(), asked.param, asked, model, programs[model], clock)
        return LiveResponse(workers, order, wire.whole, wire if asked.stream else None)

    app, guarded = FastAPI(openapi_url=None), [Depends(admit)]
    app.add_middleware(Monitored, metrics)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: Exception) -> Response:
        return explain(error).response()

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> dict[str, str]:
        if not await readiness.is_ready():
            raise ApiError(503, "A model behind this server does not answer. The log has the cause.", "not_ready")
        return {"status": "ready"}

    @app.get("/metrics", dependencies=guarded)
    async def measurements() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/models", dependencies=guarded)
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": list(map(card, programs))}

    @app.get("/v1/models/{asked:path}", dependencies=guarded)
    async def model(asked: str) -> dict[str, Any]:
        return card(model_named(asked))

    @app.post("/v1/chat/completions", dependencies=guarded)
    async def complete(request: Request) -> Response:
        return await reply(request, ChatRequest, ChatWriter)

    @app.post("/v1/responses", dependencies=guarded)
    async def respond(request: Request) -> Response:
        return await reply(request, ResponsesRequest, ResponsesWriter)

    @app.post("/v1/programs/{asked:path}", dependencies=guarded)
    async def call(asked: str, request: Request) -> Response:
        arrived, model = time.monotonic(), model_named(asked)
        endpoint = endpoints[model]
        inputs, options = await endpoint.read(request)
        clock = clock_for(options, arrived, patience_of(request))
        if endpoint.takes_a_problem:
            order = order_for_text(inputs["problem"], "problem", options, model, programs[model], clock)
        else:
            order = order_for_inputs(inputs, options, model, programs[model], clock)
        return LiveResponse(workers, order, endpoint.whole)

    @app.get("/openapi.json", dependencies=guarded)
    async def schema() -> Response:
        return JSONResponse(openapi_document(endpoints, needs_key=bool(api_key)))

    return app
