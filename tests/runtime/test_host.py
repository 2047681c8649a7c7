"""The application around us keeps its DSPy as it set it."""

import os
import subprocess
import sys
import threading

import dspy

import metareason as mr
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.branches import fan_out
from support import ROOT
from support.scripted import scripted
from support.served import RIGHT, ask

UNCHANGED = """
import logging, os, dspy
from dspy._vendor.lm15.providers.base import BaseProviderLM
from dspy.clients import execution, model_metadata

def state():
    logger = logging.getLogger("dspy.clients.lm")
    classes = [dict(vars(each)) for each in (BaseProviderLM, execution.PreparedCall, dspy.BaseLM)]
    return list(logger.filters), logger.level, classes, dict(vars(dspy.cache)), dspy.lm15.registered_providers()

before = state()
import metareason as mr
from support.scripted import chat_server
from support.served import RIGHT, served, solve

with chat_server(RIGHT) as server:
    assert solve(served(server)).answer == "42"
    os.environ["GROQ_API_BASE"] = server.url
    assert solve(mr.lm("groq/openai/gpt-oss-20b", api_key="made-up")).usage.cost > 0
assert state() == before and not dspy.cache.memory_cache
assert model_metadata.source_info()["fallback_reason"] is None  # It did not try to download prices.
"""


def test_importing_and_calling_changes_nothing_in_dspy_and_downloads_no_prices():
    env = {name: value for name, value in os.environ.items() if name != "LITELLM_LOCAL_MODEL_COST_MAP"}
    env["LITELLM_MODEL_COST_MAP_URL"] = "file:///absent"
    ended = subprocess.run([sys.executable, "-c", UNCHANGED], cwd=ROOT / "tests", env=env, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()


def test_runs_that_overlap_leave_the_hosts_memory_cache_on(tmp_path):
    both = threading.Barrier(2, timeout=20)
    lm = scripted(cache=True, default=lambda call: (both.wait(), RIGHT)[1])
    entries = dspy.cache.memory_cache

    def run(number):
        return mr.run(PROGRAMS["cot"](), [{"problem": f"{number}?", "answer": "42"}], tmp_path / str(number))

    with dspy.context(lm=lm):
        assert [result.correct for result in fan_out(run, range(2))] == [1, 1]
    size = len(entries)
    scripted(cache=True, default=RIGHT)("The host's own question")
    assert dspy.cache.memory_cache is entries and len(entries) == size + 1


def test_a_host_without_a_disk_cache_gets_nothing_on_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(dspy, "cache", dspy.clients.Cache(False, True, tmp_path))
    lm = scripted(cache=True, default=RIGHT)
    ask(lm), ask(lm)
    assert len(lm.engine.calls) == 1 and not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_costs_no_reply(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(dspy, "cache", dspy.clients.Cache(True, True, tmp_path))
    (tmp_path / "metareason").write_text("A file is in the way.")
    assert ask(scripted(cache=True, default=RIGHT)) == RIGHT and caplog.text.count("cannot be cached") == 1
