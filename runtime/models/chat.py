"""Chat completions as a DSPy engine, in this process or over HTTP.

DSPy's own client drops what open servers add to OpenAI's protocol: `top_k`, grammars and the template's switches.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.dspy_compat import chat_events, request_kwargs, response_to_events
from metareason.runtime.models.server import Server, failure


@dataclass(frozen=True, eq=False)
class ChatEngine:
    """Turns DSPy's requests into chat completions. An extension that is None takes its field out of the body.

    Attributes:
        send: Takes the body of a request and the seconds allowed, and returns the body of its reply.
        identity: What tells weights in this process from others of the same name, for the reply cache.
        timeout: The seconds that a request may take.
        thinking: The template's switch for a request that names no effort. None leaves it to the server.
    """

    send: Callable[[dict[str, Any], float | None], dict[str, Any]]
    identity: str = ""
    timeout: float | None = None
    thinking: bool | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "ChatEngine":
        return self

    def complete(self, request: lm15.Request) -> lm15.Response:
        reply = self.send(self._body(request), self.timeout)
        choices = reply.get("choices")
        choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
        if error := reply.get("error") or choice.get("error") or (reply if reply.get("object") == "error" else None):
            code = error.get("code") if isinstance(error, dict) else None
            raise failure(code if isinstance(code, int) else 500, json.dumps(error))
        if not choice:
            raise lm15.ServerError("it reported success, but gave no reply")
        try:
            response = lm15.response_from_openai_chat({**reply, "choices": [choice]}, model=request.model)
        except (TypeError, ValueError) as error:
            raise lm15.ServerError(f"its reply cannot be read: {error}") from None
        kept = {"choices": [{"finish_reason": choice.get("finish_reason")}], "usage": reply.get("usage")}
        return replace(response, provider_data=kept)

    def stream(self, request: lm15.Request) -> Iterator[Any]:
        """The reply for `dspy.streamify`: in pieces from a chat server, and whole from Ollama or from this process."""
        if isinstance(self.send, Server) and self.send.describe().kind != "ollama":
            return chat_events(request, self.send.stream(self._body(request), self.timeout))
        return response_to_events(self.complete(request))

    def _body(self, request: lm15.Request) -> dict[str, Any]:
        config = request.config
        body = request_kwargs(replace(request, config=replace(config, extensions=None)), "chat")
        body |= {"max_tokens": body.pop("max_completion_tokens", None), "top_k": config.top_k}
        switches: dict[str, Any] = {} if self.thinking is None else {"enable_thinking": self.thinking}
        if config.reasoning:  # Ollama and gateways read `reasoning_effort`. Templates have these spellings.
            on = not config.reasoning.is_off
            switches = {"enable_thinking": on, "thinking": on}
            switches |= {"reasoning_effort": config.reasoning.effort} if on else {}
        if not isinstance(self.send, Server):  # An engine in this process has only its template.
            body |= {"model": request.model, "reasoning_effort": None}
        extensions = dict(config.extensions or {})
        extensions = {**(extensions.pop("extra_body", None) or {}), **extensions}
        if own := extensions.get("chat_template_kwargs"):
            extensions["chat_template_kwargs"] = {**switches, **own}
        body |= {"chat_template_kwargs": switches or None, **extensions}
        return {name: value for name, value in body.items() if value is not None}


def server_of(lm: dspy.BaseLM) -> Server | None:
    """The user's own server that a model is on, if it is on one."""
    return lm.engine.send if isinstance(lm.engine, ChatEngine) and isinstance(lm.engine.send, Server) else None
