"""The logic around both local engines, on stand-ins whose tokens are characters."""

import importlib.util
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jinja2
import numpy as np
import pytest
from dspy import lm15

import metareason as mr
from metareason.runtime.models import llama, local, openvino

USER = {"role": "user", "content": "Hi"}
THINKING = {"enable_thinking": True}


def render(messages, add_generation_prompt, template, extra_context):
    return jinja2.Template(template).render(
        messages=messages, add_generation_prompt=add_generation_prompt, **extra_context
    )


def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Handle:
    def __init__(self, prompt, config, reply):
        self.prompt, self.config = "".join(map(chr, prompt[0])), config
        self.left, self.cut = list(reply[: config.max_new_tokens]), len(reply) > config.max_new_tokens
        self.outputs, self.status = [], "RUNNING"

    def write(self):
        token = ord(self.left.pop(0))
        reason = "NONE" if self.left else "LENGTH" if self.cut else "STOP"
        self.outputs.append(SimpleNamespace(generated_ids=[token], finish_reason=SimpleNamespace(name=reason)))
        self.status = "RUNNING" if self.left else "FINISHED"

    def can_read(self):
        return bool(self.outputs)

    def read(self):
        return {0: self.outputs.pop(0)}

    def get_status(self):
        return SimpleNamespace(name=self.status)

    def cancel(self):
        self.status = "CANCEL"

    def stop(self):
        self.status = "STOP"


class Pipeline:
    """Writes `reply` to every request, once `batch` of them are in."""

    def __init__(self):
        self.reply, self.batch, self.failure, self.handles = "One. Two.", 1, None, []

    def get_tokenizer(self):
        return SimpleNamespace(
            apply_chat_template=render,
            encode=lambda text, add_special_tokens: SimpleNamespace(input_ids=np.array([list(map(ord, text))])),
            decode=lambda tokens: "".join(map(chr, tokens)),
        )

    def add_request(self, number, prompt, config):
        self.handles.append(Handle(prompt, config, self.reply))
        return self.handles[-1]

    def step(self):
        if self.failure:
            raise self.failure
        time.sleep(0.001)
        for handle in self.handles:
            if handle.status == "RUNNING" and len(self.handles) >= self.batch:
                handle.write()


@pytest.fixture
def export(tmp_path, monkeypatch):
    for part in ("model", "tokenizer", "detokenizer"):
        (tmp_path / f"openvino_{part}.xml").touch()
        (tmp_path / f"openvino_{part}.bin").touch()
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "smollm3", "max_position_embeddings": 400}))
    monkeypatch.setattr(local, "find_spec", lambda name: True)
    return tmp_path


@pytest.fixture
def pipeline(monkeypatch):
    pipeline = Pipeline()
    genai = SimpleNamespace(
        GenerationConfig=lambda: SimpleNamespace(validate=lambda: None),
        SchedulerConfig=SimpleNamespace,
        ContinuousBatchingPipeline=lambda *arguments: pipeline,
    )
    monkeypatch.setattr(openvino, "import_genai", lambda: genai)
    return pipeline


@pytest.fixture
def send(export, pipeline):
    model = local.open_local(str(export))
    return lambda timeout=10, **body: model.send({"messages": [USER], **body}, timeout)


def said(reply):
    choice = reply["choices"][0]
    return choice["message"]["content"], choice["finish_reason"]


def test_smollm3_is_asked_without_a_date_and_thinks_only_when_told():
    chat = [{"role": "system", "content": "Keep /think as text."}, USER]
    assert render(chat, True, local.SMOLLM3_TEMPLATE, {}) == (
        "<|im_start|>system\nKeep /think as text.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n"
    )
    assert render(chat, True, local.SMOLLM3_TEMPLATE, THINKING) == (
        "<|im_start|>system\n## Metadata\n\nReasoning Mode: /think\n\n## Custom Instructions\n\n"
        "Keep /think as text.\n\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )


@pytest.mark.parametrize(
    ("body", "expected", "tokens"),
    [
        ({}, ("One. Two.", "stop"), 9),
        ({"max_tokens": 3}, ("One", "length"), 3),
        ({"stop": ["wo", ". T"]}, ("One", "stop"), 6),
        ({"stop": "e", "max_tokens": 3}, ("On", "stop"), 3),
    ],
)
def test_a_reply_ends_by_itself_at_its_limit_or_at_a_stop_string(send, pipeline, body, expected, tokens):
    reply = send(**body)
    assert said(reply) == expected and reply["usage"]["completion_tokens"] == tokens
    assert reply["usage"]["prompt_tokens"] == len(pipeline.handles[0].prompt)
    assert pipeline.handles[0].status != "RUNNING"


def test_a_last_message_of_the_assistant_is_continued(send, pipeline):
    reply = send(messages=[USER, {"role": "assistant", "content": "Steps: "}], stop=[":"])
    assert said(reply) == ("Steps: One. Two.", "stop") and pipeline.handles[0].prompt.endswith("</think>\nSteps: ")


@pytest.mark.parametrize(("tokens", "content"), [(99, "Four."), (4, "")])
def test_thinking_is_kept_apart_even_when_cut_off(send, pipeline, tokens, content):
    pipeline.reply = "Hmm.\n</think>\nFour."
    message = send(chat_template_kwargs=THINKING, max_tokens=tokens)["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("Hmm.", content)


def test_requests_from_many_threads_run_together_with_their_own_seeds(send, pipeline):
    pipeline.batch = 12
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda seed: send(temperature=0.6, seed=seed), [7, *[None] * 11]))
    assert {said(reply) for reply in replies} == {("One. Two.", "stop")}
    seeds = {handle.config.rng_seed for handle in pipeline.handles}
    assert len(seeds) == 12 and 7 in seeds


def test_a_request_past_its_timeout_leaves_the_engine(send, pipeline):
    pipeline.batch = 2
    with pytest.raises(lm15.TimeoutError):
        send(timeout=0.3)
    until(lambda: pipeline.handles[0].status == "CANCEL")
    assert said(send())[0] == "One. Two."


def test_a_failed_step_is_an_error_and_the_next_request_runs(send, pipeline):
    pipeline.failure = RuntimeError("out of memory")
    assert send() == {"error": {"code": 500, "message": "out of memory"}}
    pipeline.failure = None
    assert said(send())[0] == "One. Two."


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"messages": [{"role": "user", "content": "a" * 400}]}, "exceeds the available context size"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text"),
        ({"mirostat": 2}, "'mirostat' is not supported"),
    ],
)
def test_what_the_engine_cannot_do_is_refused(send, body, words):
    error = send(**body)["error"]
    assert error["code"] == 400 and words in error["message"]


def test_a_reply_gets_only_the_room_that_its_prompt_leaves(send, pipeline):
    pipeline.reply = "a" * 500
    reply = send(max_tokens=16000)
    assert said(reply)[1] == "length" and reply["usage"]["total_tokens"] == 400


def test_a_bad_folder_and_a_missing_extra_are_named(export, monkeypatch):
    (export / "config.json").write_text("{")
    with pytest.raises(mr.InputError, match=r"config\.json cannot be read"):
        local.open_local(str(export))
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(mr.InputError, match=r"metareason\[openvino\]"):
        local.open_local(str(export))
    (export / "openvino_tokenizer.xml").unlink()
    with pytest.raises(mr.InputError, match=r"not an OpenVINO export.*openvino_tokenizer\.xml"):
        local.open_local(str(export))


@pytest.mark.skipif(not importlib.util.find_spec("openvino_genai"), reason="needs the extra openvino")
def test_importing_openvino_sends_no_telemetry():
    # A mock stands in for the telemetry package, so that nothing is sent even if this fails.
    script = """
import sys
from unittest.mock import MagicMock
telemetry = sys.modules["openvino_telemetry"] = sys.modules["openvino_telemetry.backend"] = MagicMock()
{}
assert sys.modules["openvino_telemetry"] is telemetry
print(telemetry.Telemetry().send_event.called)
"""

    def sends(statement):
        return subprocess.check_output([sys.executable, "-c", script.format(statement)], text=True).strip()

    assert sends("import openvino_genai") == "True"
    assert sends("from metareason.runtime.models.openvino import import_genai; import_genai()") == "False"


@pytest.mark.parametrize(("max_tokens", "together"), [(2048, 8), (16, 8), (8000, 3), (16000, 1), (None, 1)])
def test_llama_cpp_is_given_only_as_many_requests_as_fit_in_its_context(monkeypatch, max_tokens, together):
    entered, go = [], threading.Event()

    def complete(body, receive):
        entered.append(body)
        go.wait(10)
        receive({"choices": [{"delta": {"content": "4"}, "finish_reason": "stop"}]})

    loaded = SimpleNamespace(handle_chat_completions=complete), llama.Pool(llama.POOL_TOKENS)
    monkeypatch.setattr(llama, "_load", lambda model: loaded)
    send, body = llama.Embedded("a.gguf"), {"messages": [USER], "max_tokens": max_tokens}
    with ThreadPoolExecutor(10) as pool:
        replies = pool.map(send, [body] * 10)
        until(lambda: len(entered) >= together)
        with pytest.raises(lm15.TimeoutError):
            send(body, 0.1)
        assert len(entered) == together
        go.set()
        assert [said(reply) for reply in replies] == [("4", "stop")] * 10
    assert len(entered) == 10  # The request that gave up in line never ran.
