"""Chat completions as a DSPy engine, in this process or over HTTP.

DSPy's own client drops what open servers add to OpenAI's protocol: `top_k`, grammars and the template's switches.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Any

from dspy import lm15

from metareason.runtime.budget import seconds_left
from metareason.runtime.dspy_compat import request_kwargs, response_to_events
from metareason.runtime.models.remote import Remote, failure

Send = Callable[[dict[str, Any], float | None], dict[str, Any]]


class ChatEngine:
    """Turns DSPy's requests into chat completions. An extension that is None takes its field out of the body.

    Args:
        send: Takes the body of a request and the seconds allowed, and returns the body of its reply.
        identity: What tells this model from others of the same name, for the reply cache.
        timeout: The seconds that a request may take.
        thinking: The template's switch for a request that names no effort. None leaves it to the server.
    """

    def __init__(self, send: Send, identity: str, timeout: float | None, thinking: bool | None = None) -> None:
        self.send, self.identity, self._timeout, self._thinking = send, identity, timeout, thinking

    def __deepcopy__(self, memo: dict[int, Any]) -> "ChatEngine":
        return self

    def complete(self, request: lm15.Request) -> lm15.Response:
        reply = self.send(self._body(request), seconds_left(self._timeout))
        choices = reply.get("choices")
        choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
        if error := reply.get("error") or choice.get("error") or (reply if reply.get("object") == "error" else None):
            code = error.get("code") if isinstance(error, dict) else None
            raise failure(code if isinstance(code, int) else 500, json.dumps(error))
        if not choice or choice.get("finish_reason") == "error":
            raise lm15.ServerError("it reported success, but gave no reply")
        try:
            response = lm15.response_from_openai_chat({**reply, "choices": [choice]}, model=request.model)
        except (TypeError, ValueError) as error:
            raise lm15.ServerError(f"its reply cannot be read: {error}") from None
        return replace(response, provider_data={"choices": [{"finish_reason": choice.get("finish_reason")}]})

    def stream(self, request: lm15.Request) -> Iterator[Any]:
        """The whole reply at once, for `dspy.streamify`."""
        yield from response_to_events(self.complete(request))

    def _body(self, request: lm15.Request) -> dict[str, Any]:
        config = request.config
        body = request_kwargs(replace(request, config=replace(config, extensions=None)), "chat")
        body |= {"model": request.model, "max_tokens": body.pop("max_completion_tokens", None), "top_k": config.top_k}
        switches: dict[str, Any] = {} if self._thinking is None else {"enable_thinking": self._thinking}
        if config.reasoning:  # Ollama and gateways read `reasoning_effort`. Templates have these spellings.
            on = not config.reasoning.is_off
            switches = {"enable_thinking": on, "thinking": on}
            switches |= {"reasoning_effort": config.reasoning.effort} if on else {}
        if not isinstance(self.send, Remote):  # An engine in this process has only its template.
            body.pop("reasoning_effort", None)
        extensions = dict(config.extensions or {})
        extensions = {**(extensions.pop("extra_body", None) or {}), **extensions}
        if own := extensions.get("chat_template_kwargs"):
            extensions["chat_template_kwargs"] = {**switches, **own}
        body |= {"chat_template_kwargs": switches or None, **extensions}
        return {name: value for name, value in body.items() if value is not None}


class AsyncChatEngine:
    """The same engine for `acall`."""

    def __init__(self, engine: ChatEngine) -> None:
        self._engine = engine

    async def complete(self, request: lm15.Request) -> lm15.Response:
        return await asyncio.to_thread(self._engine.complete, request)

    async def stream(self, request: lm15.Request) -> AsyncIterator[Any]:
        for event in response_to_events(await self.complete(request)):
            yield event
