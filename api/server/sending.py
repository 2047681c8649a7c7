"""Sending a reply, whole or as a stream, for as long as its client is there."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any, Protocol

from fastapi.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from metareason.programs.core.steps import Step
from metareason.server.answer import ServedResult
from metareason.server.errors import ApiError
from metareason.server.workers import Order, Workers

KEEP_ALIVE_SECONDS = 10.0


class Writer(Protocol):
    """A wire format. `whole` is a reply's body, and the rest are the events of a stream."""

    def whole(self, answer: ServedResult) -> dict[str, Any]: ...
    def opening(self) -> Iterator[str]: ...
    def step(self, text: str) -> str: ...
    def closing(self, answer: ServedResult) -> Iterator[str]: ...
    def failure(self, error: ApiError) -> str: ...


class LiveResponse(Response):
    """The reply to one request. It is worked out while it is being sent, and only while the client is there.

    It is a stream of the events that `events` writes, if that is given, and otherwise the body that `whole` gives.
    """

    def __init__(
        self,
        workers: Workers,
        order: Order,
        whole: Callable[[ServedResult], dict[str, Any]],
        events: Writer | None = None,
    ) -> None:
        super().__init__()
        self._workers, self._order, self._whole, self._writer = workers, order, whole, events
        self._steps: asyncio.Queue[Step | None] = asyncio.Queue()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()

        def watch(branch: tuple[int, ...], step: Step) -> None:
            with suppress(RuntimeError):  # The server has shut down.
                loop.call_soon_threadsafe(self._steps.put_nowait, step)

        async def reply() -> None:
            try:
                if self._writer:
                    await (await self._stream(solving, self._writer)).stream_response(send)
                else:
                    body = json.dumps(self._whole(await solving))
                    await Response(body, media_type="application/json")(scope, receive, send)
            except ApiError as error:
                await error.response()(scope, receive, send)

        solving = asyncio.create_task(self._workers.solve(self._order, watch if self._writer else None))
        solving.add_done_callback(lambda _: self._steps.put_nowait(None))
        # The body has been read, so the only message left to receive is that the client has gone.
        replying, leaving = asyncio.create_task(reply()), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([replying, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (solving, replying, leaving):
                task.cancel()
            solving.add_done_callback(_forget)
        if replying.done():
            replying.result()

    async def _stream(self, solving: asyncio.Task[ServedResult], writer: Writer) -> StreamingResponse:
        """The stream opens at the first step, so that an early failure still gets its HTTP status."""
        first = await self._next()
        if solving.done():
            solving.result()
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(self._events(first, solving, writer), headers=headers, media_type="text/event-stream")

    async def _events(
        self, step: str | None, solving: asyncio.Task[ServedResult], writer: Writer
    ) -> AsyncIterator[str]:
        yield "".join(writer.opening())
        while step is not None:
            yield writer.step(step) if step else ": working\n\n"
            step = await self._next()
        try:
            answer = await solving
        except ApiError as error:
            yield writer.failure(error)
        else:
            yield "".join(writer.closing(answer))

    async def _next(self) -> str | None:
        """The next step's text, an empty one if none comes for a while, or None at the end."""
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                step = await self._steps.get()
        except TimeoutError:
            return ""
        if step is None:
            return None
        parts = {step.name or step.kind.replace("_", "-"): step.text, "output": step.output, "error": step.error}
        text = "".join(f"{name}: {text}\n" for name, text in parts.items() if text)
        return f"{text}\n"


def _forget(task: asyncio.Task[ServedResult]) -> None:
    """A failure that no client was left to hear of is already in the log, so asyncio need not report it."""
    if not task.cancelled():
        task.exception()
