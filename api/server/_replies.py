"""Writing an outcome as a chat completion, whole or as a stream of chunks."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from metareason.programs.core.steps import Step
from metareason.server._errors import ApiError
from metareason.server._requests import ChatRequest
from metareason.server._solver import Outcome, Solver

KEEP_ALIVE_SECONDS = 10.0


class Reply(Response):
    """The reply to one request. It is worked out while it is being sent, and only while the client is there."""

    def __init__(self, solver: Solver, chat: ChatRequest, model: str) -> None:
        super().__init__()
        self._solver, self._chat, self._inputs = solver, chat, chat.inputs()
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._steps: asyncio.Queue[Step | None] = asyncio.Queue()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()

        def watch(branch: tuple[int, ...], step: Step) -> None:
            with suppress(RuntimeError):  # The server has shut down.
                loop.call_soon_threadsafe(self._steps.put_nowait, step)

        async def reply() -> None:
            try:
                if self._chat.stream:
                    await (await self._stream(solving)).stream_response(send)
                else:
                    await self._whole(await solving)(scope, receive, send)
            except ApiError as error:
                await error.response()(scope, receive, send)

        solving = asyncio.create_task(self._solver.solve(self._inputs, watch if self._chat.stream else None))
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

    def _whole(self, outcome: Outcome) -> Response:
        message = {"role": "assistant", "content": _content(outcome)}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(outcome)}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(outcome), **_details(outcome)}
        return Response(json.dumps(self._head | body), media_type="application/json")

    async def _stream(self, solving: asyncio.Task[Outcome]) -> StreamingResponse:
        """The stream opens at the first step, so that an early failure still gets its HTTP status."""
        first = await self._next()
        if solving.done():
            solving.result()
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(self._events(first, solving), headers=headers, media_type="text/event-stream")

    async def _events(self, event: str | None, solving: asyncio.Task[Outcome]) -> AsyncIterator[str]:
        yield self._chunk({"role": "assistant", "content": ""})
        while event:
            yield event
            event = await self._next()
        try:
            outcome = await solving
        except ApiError as error:
            yield f"data: {json.dumps(error.body())}\n\n"
            return
        yield self._chunk({"content": _content(outcome)})
        yield self._chunk({}, _finish_reason(outcome), **_details(outcome))
        if self._chat.stream_options and self._chat.stream_options.include_usage:
            yield self._chunk({}, choices=[], usage=_usage(outcome))
        yield "data: [DONE]\n\n"

    async def _next(self) -> str | None:
        """The next step as an event, a comment if none comes for a while, or None at the end."""
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                step = await self._steps.get()
        except TimeoutError:
            return ": working\n\n"
        if step is None:
            return None
        parts = {step.name or step.kind.replace("_", "-"): step.text, "output": step.output, "error": step.error}
        text = "".join(f"{name}: {text}\n" for name, text in parts.items() if text)
        return self._chunk({"reasoning_content": f"{text}\n"})

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None, **fields: Any) -> str:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        chunk = {**self._head, "object": "chat.completion.chunk", "choices": [choice], **fields}
        return f"data: {json.dumps(chunk)}\n\n"


def _forget(task: asyncio.Task[Outcome]) -> None:
    """A failure that no client was left to hear of is already in the log, so asyncio need not report it."""
    if not task.cancelled():
        task.exception()


def _content(outcome: Outcome) -> str:
    """The working, then a last line of one fixed form."""
    if outcome.answer is None:
        last = f"No answer was reached: {outcome.stopped.rstrip('.')}."
    else:
        last = f"The answer is: {outcome.answer}"
    working = outcome.solution.strip()
    before, _, own_last = working.rpartition("\n")
    return f"{before.rstrip() if own_last.rstrip('.') == last else working}\n\n{last}".lstrip()


def _finish_reason(outcome: Outcome) -> str:
    return "length" if "the limit on" in outcome.stopped else "stop"


def _usage(outcome: Outcome) -> dict[str, Any]:
    usage = outcome.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


def _details(outcome: Outcome) -> dict[str, Any]:
    return {"metareason": outcome.model_dump(exclude={"solution"})}
