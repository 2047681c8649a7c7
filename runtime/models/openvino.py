"""An OpenVINO export in this process, with continuous batching and a prefix cache."""

import itertools
import platform
import secrets
import sys
import threading
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from dspy import lm15

from metareason.runtime.models.jobs import Job, completion, split_thinking, start

CONTEXT_TOKENS = 32768
_CACHE_GB = 3
_BATCH_TOKENS = 128  # Other threads run, and a request can be dropped, only between batches.
_PAUSE_SECONDS = 0.002
_TOP_K = 40  # As on llama.cpp. Without it, each token is drawn from the whole vocabulary, which is slow.
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty")
_REPLY = ("max_tokens", "seed", "stop", "ignore_eos")
# The effort reaches the template in `chat_template_kwargs`.
_SETTINGS = {*_SAMPLING, *_REPLY, "model", "messages", "stream", "chat_template_kwargs", "reasoning_effort"}
_loading = threading.Lock()


@dataclass(frozen=True)
class Exported:
    """Sends to OpenVINO in this process. A `template` replaces that of the export."""

    folder: Path
    context: int = CONTEXT_TOKENS
    template: str = ""

    def __call__(self, body: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
        batcher = self.load()
        try:
            request = _Request(
                self, batcher.tokenizer, {key: value for key, value in body.items() if value is not None}
            )
        except (RuntimeError, TypeError, ValueError) as error:
            return _refusal(400, error)
        batcher.add(request)
        return request.wait(timeout)

    def load(self) -> "Batcher":
        """The one pipeline of this process for this folder."""
        with _loading:
            return _load(self.folder)


class _Request(Job):
    """A chat request as tokens in and tokens out."""

    def __init__(self, model: Exported, tokenizer: Any, body: dict[str, Any]) -> None:
        super().__init__()
        if unknown := sorted(body.keys() - _SETTINGS):
            raise ValueError(f"Unsupported parameter: '{unknown[0]}' is not supported by the OpenVINO engine.")
        messages = [{"role": each["role"], "content": _text(each["content"])} for each in body["messages"]]
        self._prefill = messages.pop()["content"] if messages[-1]["role"] == "assistant" else ""
        prompt = tokenizer.apply_chat_template(
            messages, True, model.template, extra_context=body.get("chat_template_kwargs", {})
        )
        self._opening = "<think>" if prompt.rstrip().endswith("<think>") else ""
        self.prompt = tokenizer.encode(prompt + self._prefill, add_special_tokens=False).input_ids
        self._prompt_tokens = self.prompt.shape[1]
        room = model.context - self._prompt_tokens
        if room < 1:
            raise ValueError(
                f"A prompt of {self._prompt_tokens} tokens exceeds the available context size ({model.context})."
            )
        self.config = _config(body, min(body.get("max_tokens", room), room))
        stop = body.get("stop", [])
        self._stops = [text for text in ([stop] if isinstance(stop, str) else stop) if text]
        self._tokenizer = tokenizer
        self._tokens: list[int] = []

    def take(self, tokens: list[int]) -> bool:
        """Add new tokens, and say whether a stop string has appeared. OpenVINO's own would cut at whole tokens."""
        self._tokens += tokens
        if not self._stops:
            return False
        reach = len(tokens) + max(len(stop.encode()) for stop in self._stops)
        tail = self._tokenizer.decode(self._tokens[-reach:])
        return any(stop in tail for stop in self._stops)

    def finish(self, finish_reason: str) -> None:
        text = self._tokenizer.decode(self._tokens)
        end = min((text.find(stop) for stop in self._stops if stop in text), default=len(text))
        usage = {"prompt_tokens": self._prompt_tokens, "completion_tokens": len(self._tokens)}
        usage["total_tokens"] = sum(usage.values())
        self.reply.set_result(
            completion(split_thinking(self._opening + self._prefill + text[:end]), finish_reason, usage)
        )


def _text(content: str | list[dict[str, Any]]) -> str:
    if isinstance(content, str):
        return content
    if any(part["type"] != "text" for part in content):
        raise ValueError("The OpenVINO engine reads only text.")
    return "".join(part["text"] for part in content)


def _config(body: dict[str, Any], max_tokens: int) -> Any:
    config = import_genai().GenerationConfig()
    config.max_new_tokens, config.ignore_eos = max_tokens, body.get("ignore_eos", False)
    config.do_sample, config.top_k = body.get("temperature", 1) > 0, _TOP_K
    # Its default seed is fixed, which would make all samples of one prompt the same.
    config.rng_seed = body.get("seed", secrets.randbits(32)) % 2**32
    for name in body.keys() & _SAMPLING:
        setattr(config, name, body[name])
    config.validate()
    return config


def _refusal(status: int, error: Exception | str) -> dict[str, Any]:
    return {"error": {"code": status, "message": " ".join(str(error).split())}}


class Batcher:
    """Takes requests from any thread. While there are some, one thread steps the pipeline, which no other touches."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline, self.tokenizer = pipeline, pipeline.get_tokenizer()
        self._waiting: list[_Request] = []
        self._running: dict[_Request, Any] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._stepping = False

    def add(self, request: _Request) -> None:
        with self._lock:
            self._waiting.append(request)
            if not self._stepping:
                self._stepping = True
                start(self._run)

    def _run(self) -> None:
        while True:
            with self._lock:
                arrived, self._waiting = self._waiting, []
                if not arrived and not self._running:
                    self._stepping = False
                    return
            started = time.perf_counter()
            try:
                self._step(arrived)
            except Exception as error:  # noqa: BLE001  Whatever it was, nobody may be left waiting.
                for request in {*arrived, *self._running}:
                    if not request.reply.done():
                        request.reply.set_result(_refusal(500, error))
                self._running.clear()  # Dropping a handle ends its request.
            _give_way(time.perf_counter() - started)

    def _step(self, arrived: list[_Request]) -> None:
        for request in arrived:
            if request.wanted:
                self._running[request] = self.pipeline.add_request(next(self._numbers), request.prompt, request.config)
        if self._running:
            self.pipeline.step()
        over = [request for request, handle in self._running.items() if self._read(request, handle)]
        statuses = {self._running.pop(request).get_status().name for request in over}
        if statuses & {"STOP", "CANCEL"} and not self._running:
            self.pipeline.step()  # Only a step frees the cache of a request that we ended.

    def _read(self, request: _Request, handle: Any) -> bool:
        """Pass on what the last step wrote, and say whether the request is over."""
        if not request.wanted:
            handle.cancel()
            return True
        finish_reason = "stop"
        while handle.can_read():
            for output in handle.read().values():
                if request.take(output.generated_ids):
                    handle.stop()
                    request.finish("stop")
                    return True
                if output.finish_reason.name == "LENGTH":
                    finish_reason = "length"
        status = handle.get_status().name
        if status == "IGNORED":
            request.reply.set_result(_refusal(400, f"The request exceeds the available context size ({_CACHE_GB} GB)."))
        elif status != "RUNNING":
            request.finish(finish_reason)
        return status != "RUNNING"


def _give_way(seconds: float) -> None:
    """Pause while other threads are busy, for that long at most.

    A step holds Python's global lock. Without a pause, any other thread would wait a whole step at each read or write.
    """
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        used = time.process_time()
        time.sleep(_PAUSE_SECONDS)
        if time.process_time() - used < _PAUSE_SECONDS / 8:
            return


@cache
def import_genai() -> ModuleType:
    """`openvino_genai`, imported without telemetry.

    Importing `openvino` reports to Google Analytics unless the user has opted out. Where it cannot import its telemetry
    package it takes a stub that sends nothing, so that package is hidden meanwhile.
    """
    modules: dict[str, Any] = sys.modules
    shown = modules.get("openvino_telemetry")
    modules["openvino_telemetry"] = None
    try:
        import openvino_genai
    finally:
        del modules["openvino_telemetry"]
        if shown:
            modules["openvino_telemetry"] = shown
    return openvino_genai


def _properties() -> dict[str, Any]:
    """On x86, even with AMX, 8-bit activations beside 32-bit floats write replies much faster than the defaults.

    The default 8-bit cache is slow to unpack in a full batch.
    """
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return {}
    return {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128, "KV_CACHE_PRECISION": "f16"}


@cache
def _load(folder: Path) -> Batcher:
    genai = import_genai()
    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching, scheduler.cache_size = True, _CACHE_GB
    scheduler.max_num_batched_tokens = _BATCH_TOKENS
    try:
        return Batcher(genai.ContinuousBatchingPipeline(str(folder), scheduler, "CPU", _properties()))
    except RuntimeError as error:
        said = str(error).strip().splitlines()[-1]
        raise lm15.UnsupportedModelError(f"OpenVINO could not load {folder}: {said}") from None
