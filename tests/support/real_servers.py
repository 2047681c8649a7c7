"""llama.cpp, Ollama and LiteLLM's proxy on loopback, each in front of the smallest real model.

`.ci/run` installs the last two. A test that needs one of them skips where it is absent.
"""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from metareason.runtime.models.weights import find_weights

KEY = "sk-made-up-for-this-test"
CONTEXT = 512
_INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "metareason-servers")
_LITELLM_DOWNLOADS = (
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "MODEL_COST_MAP",
    "POLICY_TEMPLATES",
)


@contextmanager
def llama_cpp():
    """The address of llama.cpp's server, whose four slots share one small context, as they do by default."""
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(find_weights("local/smollm2-135m"))
    params.n_ctx, params.n_parallel, params.kv_unified = CONTEXT, 4, True
    params.verbosity, params.ui, params.offline, params.api_keys = 0, False, True, [KEY]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = xllamacpp.Server(params)
    yield server.listening_address


@contextmanager
def ollama(home):
    """The address of Ollama, and a function that makes a model from the small weights and a Modelfile's parameters."""
    program, port = _program("ollama"), _free_port()
    env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(home / "models"), "OLLAMA_NO_CLOUD": "1"}

    def create(name, **parameters):
        lines = [f"PARAMETER {key} {value}" for key, value in {"num_thread": 1, **parameters}.items()]
        (home / "Modelfile").write_text("\n".join([f"FROM {find_weights('local/smollm2-135m')}", *lines]))
        subprocess.run([program, "create", name], cwd=home, env={**env, "HOME": home}, check=True, capture_output=True)

    with _running([program, "serve"], env, home, f"http://127.0.0.1:{port}/api/version"):
        yield f"http://127.0.0.1:{port}", create


@contextmanager
def litellm_proxy(home, upstream):
    """The address of the proxy, whose model `smol` costs a dollar for each token of a reply."""
    program, port = _program("litellm"), _free_port()
    route = {"model": "openai/smol", "api_base": f"{upstream}/v1", "api_key": KEY}
    prices = {"input_cost_per_token": 0, "output_cost_per_token": 1}
    models = [{"model_name": "smol", "litellm_params": route | prices}]
    (home / "config.yaml").write_text(json.dumps({"model_list": models, "general_settings": {"master_key": KEY}}))
    env = {"LITELLM_TELEMETRY": "False", **{f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_DOWNLOADS}}
    command = [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    with _running(command, env, home, f"http://127.0.0.1:{port}/health/liveliness"):
        yield f"http://127.0.0.1:{port}"


def _program(name):
    path = _INSTALLED / name / "bin" / name
    if not path.exists():
        pytest.skip(f"{name} is not installed in {_INSTALLED}. `.ci/run` installs it.")
    return path


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, env, home, ready):
    env = {**env, "HOME": home, "PATH": os.defpath}
    with (home / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        client, deadline = httpx.Client(), time.monotonic() + 240
        while not _answers(client, ready):
            assert process.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.3)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(client, url):
    with suppress(httpx.TransportError):
        return client.get(url).is_success
    return False
