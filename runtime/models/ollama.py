"""Chat completions in Ollama's own API.

Its `/v1` routes silently drop what does not fit in the context, overrule the Modelfile's sampling and ignore `top_k`.
"""

import json
import math
from typing import Any

from dspy import lm15

from metareason.runtime.models.description import Description

_REPLY_ROOM, _THINKING_ROOM = 2048, 16_384
_FIELDS = ("model", "stream", "logprobs", "top_logprobs", "keep_alive", "think", "format")


def context_needed(body: dict[str, Any], model: Description) -> int:
    """The context to ask for. Ollama loads the model anew for each size, so it is a power of two."""
    texts = [_message(each)["content"] for each in body["messages"]]
    prompt = len(json.dumps(texts, ensure_ascii=False).encode(errors="replace"))  # No token is shorter than a byte.
    thinks = model.thinks and body.get("reasoning_effort") != "none"
    reply = body.get("max_tokens") or (_THINKING_ROOM if thinks else _REPLY_ROOM)
    needed = 2 ** math.ceil(math.log2(max(prompt + reply, 2 * _REPLY_ROOM)))
    return min(max(needed, model.loaded_context), model.context or needed)


def to_request(body: dict[str, Any], model: Description, context: int) -> dict[str, Any]:
    """The body for `/api/chat`. It tells Ollama to refuse a prompt, or end a reply, that outgrows the context."""
    options: dict[str, Any] = {"num_ctx": context, **body}
    request = {name: options.pop(name) for name in _FIELDS if name in options}
    request["messages"] = [_message(each) for each in options.pop("messages")]
    options.pop("chat_template_kwargs", None)
    if effort := options.pop("reasoning_effort", None):
        request["think"] = effort if model.family == "gptoss" else effort != "none"  # Only gpt-oss has levels.
    if form := options.pop("response_format", None):
        request["format"] = form.get("json_schema", {}).get("schema", "json")
    if "max_tokens" in options:
        options["num_predict"] = options.pop("max_tokens")
    options |= options.pop("options", {})
    return {**request, "options": options, "truncate": False, "shift": False}


def to_completion(reply: dict[str, Any], model: Description) -> dict[str, Any]:
    """A reply of `/api/chat` as a chat completion. Its `model` says which weights were behind the name."""
    said = reply.get("message")
    if not isinstance(said, dict) or not reply.get("done"):
        return {"error": reply.get("error") or "Ollama did not finish its reply"}
    message = {"role": "assistant", "content": said.get("content"), "reasoning_content": said.get("thinking")}
    logprobs = {"content": reply.get("logprobs")}
    choice = {"index": 0, "message": message, "finish_reason": reply.get("done_reason"), "logprobs": logprobs}
    usage = {"prompt_tokens": reply.get("prompt_eval_count"), "completion_tokens": reply.get("eval_count")}
    return {"model": f"{model.name}@{model.weights}", "choices": [choice], "usage": usage}


def _message(message: dict[str, Any]) -> dict[str, Any]:
    parts = message.get("content") or ""
    if isinstance(parts, str):
        return {"role": message["role"], "content": parts}
    urls = [part.get("image_url", {}).get("url", "") for part in parts if part["type"] != "text"]
    if not all(url.startswith("data:") for url in urls):
        raise lm15.UnsupportedFeatureError("Ollama reads only text, and images that are given as data.")
    text = "".join(part.get("text", "") for part in parts)
    return {"role": message["role"], "content": text, "images": [url.partition(",")[2] for url in urls]}
