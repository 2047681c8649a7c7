"""Keys go only to their own server and into no saved file, and the cache is private."""

import argparse
import copy
import os
import pickle
import stat

import dspy
import pytest

import metareason as mr
from metareason.cli import model_options
from metareason.runtime.models.server import key_variable
from metareason.runtime.scope import within
from support.scripted import chat_server, scripted
from support.served import RIGHT, ask, served

SECRETS = {"api_key": "secret-key", "headers": {"X-Pass": "secret-one"}, "extra_headers": {"X-Word": "secret-two"}}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-of-openai")
    monkeypatch.delenv("METAREASON_API_KEY", raising=False)


def built(name, *flags):
    parser = argparse.ArgumentParser()
    model_options.add_model_options(parser)
    return model_options.build_model(parser.parse_args([*flags, "--no-cache"]), name)


def seen(server):
    return [(headers["Authorization"], headers["X-Pass"]) for headers in server.headers]


@pytest.mark.parametrize("name", ["m", "openai/gpt-oss-20b", "llama.cpp/m", "litellm_proxy/m"])
def test_a_server_gets_its_own_key_and_never_a_providers(name, monkeypatch):
    monkeypatch.setenv("LITELLM_PROXY_API_KEY", "secret-of-another-proxy")
    with chat_server(RIGHT) as server:
        ask(mr.lm(name, api_base=server.url, cache=False))
        monkeypatch.setenv("METAREASON_API_KEY", "general\r\n")
        ask(mr.lm(name, api_base=server.url, cache=False))
        monkeypatch.setenv(key_variable(server.url), "own")
        ask(mr.lm(name, base_url=server.url, cache=False))
    assert [key for key, _ in seen(server)] == ["Bearer none", "Bearer general", "Bearer own"]


def test_a_servers_own_variable_is_named_after_its_host_and_port():
    assert key_variable("https://me:pass@my-gateway.test:4000/v1") == "METAREASON_API_KEY_MY_GATEWAY_TEST_4000"


def test_the_main_servers_key_and_headers_go_to_no_other(monkeypatch):
    monkeypatch.setenv("METAREASON_API_KEY", "main")
    with chat_server(RIGHT) as main, chat_server(RIGHT) as other:
        flags = ["--model", "m", "--api-base", main.url, "--model-option", 'headers={"X-Pass": "main"}']
        for name in (None, "judge", f"judge@{main.url}", f"judge@{other.url}"):
            ask(built(name, *flags))
        monkeypatch.setenv(key_variable(other.url), "own")
        ask(built(f"judge@{other.url}", *flags))
    assert seen(main) == [("Bearer main", "main")] * 3
    assert seen(other) == [("Bearer none", None), ("Bearer own", None)]


def test_a_copy_at_another_address_leaves_the_key_and_headers_behind():
    with chat_server(RIGHT) as first, chat_server(RIGHT) as other:
        ask(served(first, cache=False, **SECRETS).copy(api_base=other.url))
        ask(mr.lm("openai/gpt-4o-mini", model_type="chat", cache=False).copy(api_base=other.url))
    assert seen(other) == [("Bearer none", None)] * 2


@pytest.mark.parametrize("address", [None, "http://me:secret-word@127.0.0.1:9/v1"])
@pytest.mark.parametrize(("file", "whole"), [("state.json", False), ("state.pkl", False), ("program", True)])
def test_dspys_own_save_holds_no_secret(address, file, whole, tmp_path):
    lm = mr.lm("openai/gpt-4o-mini", api_base=address, aws_secret_access_key="secret-three", **SECRETS)
    for number, program in enumerate([dspy.Predict("question -> answer"), mr.CoM(models={"selector": lm})]):
        program.set_lm(lm)
        program.save(tmp_path / f"{number}{file}", save_program=whole)
    saved = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"gpt-4o-mini" in saved and b"secret-" not in saved


def test_a_copy_and_a_workers_pickle_keep_the_key_and_a_saved_model_takes_no_other(monkeypatch):
    monkeypatch.setenv("METAREASON_API_KEY", "general")
    with chat_server(RIGHT) as server:
        lm = served(server, cache=False, **SECRETS)
        with within(pickle_keys=True):
            for_a_worker = pickle.dumps(lm)
        ask(copy.deepcopy(lm)), ask(pickle.loads(for_a_worker))
        ask(pickle.loads(pickle.dumps(lm)))
        ask(pickle.loads(pickle.dumps(served(server, cache=False))))
    assert seen(server) == [*[("Bearer secret-key", "secret-one")] * 2, ("Bearer none", None), ("Bearer general", None)]


@pytest.mark.skipif(os.name != "posix", reason="checks permission bits")
def test_no_other_user_can_read_a_cached_reply(monkeypatch, tmp_path):
    monkeypatch.setattr(dspy, "cache", dspy.clients.Cache(True, True, tmp_path))
    before = os.umask(0o022)
    try:
        ask(scripted(cache=True, default="confidential " * 10_000))
    finally:
        os.umask(before)
    holders = [path for path in tmp_path.rglob("*") if path.is_file() and b"confidential" in path.read_bytes()]
    assert holders and all(stat.S_IMODE(path.stat().st_mode) == 0o600 for path in holders)
