"""Our commands against real llama.cpp, Ollama and LiteLLM's proxy.

The model is too small to be right, so these tests look at what was read, sent and reported, and not at answers.
"""

import json

import dspy
import httpx
import pytest

import metareason as mr
from metareason import cli
from metareason.programs.core.role import Role
from metareason.runtime.budget import Meter
from metareason.runtime.errors import ContextError, CutOffError
from metareason.runtime.models.profile import profile_of
from support import real_servers
from support.real_servers import CONTEXT, KEY
from support.served import ask, solve

PROBLEM = "What is 17% of 240?"
# Each reply ends within a few tokens, and is whole.
BRIEF = {"temperature": 0, "stop": [" the", " of", ".", ","], "cache": False}
BRIEF_FLAGS = ["--temperature", "0", "--model-option", f"stop={json.dumps(BRIEF['stop'])}", "--no-cache"]


@pytest.fixture(scope="module")
def llama_cpp():
    with real_servers.llama_cpp() as address:
        yield address


@pytest.fixture(scope="module")
def ollama_and_create(tmp_path_factory):
    with real_servers.ollama(tmp_path_factory.mktemp("ollama")) as (address, create):
        create("smol", num_ctx=128, temperature=0)
        yield address, create


@pytest.fixture
def ollama(ollama_and_create):
    return ollama_and_create[0]


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, llama_cpp):
    with real_servers.litellm_proxy(tmp_path_factory.mktemp("proxy"), llama_cpp) as address:
        yield address


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("METAREASON_API_KEY", KEY)


def solved(capsys, *flags):
    assert cli.run(["solve", PROBLEM, "--program", "cot", "--json", *BRIEF_FLAGS, *flags]) == 0
    return json.loads(capsys.readouterr().out)["usage"]


@pytest.mark.parametrize(
    ("server", "name", "path"),
    [
        ("llama_cpp", "smol", "/v1"),
        ("llama_cpp", "llama.cpp/smol", ""),
        ("ollama", "smol", "/v1"),
        ("ollama", "ollama_chat/smol", ""),
        ("ollama", "ollama/smol:latest", "/v1/chat/completions"),
        ("proxy", "smol", "/v1"),
        ("proxy", "litellm_proxy/smol", "/"),
    ],
)
def test_solve_takes_the_names_and_addresses_that_people_type(server, name, path, request, capsys):
    address = request.getfixturevalue(server) + path
    usage = solved(capsys, "--model", name, "--api-base", address, "--thinking", "off")
    assert usage["prompt_tokens"] > 20 and usage["failed"] == 0 and len(usage["models"]) == 1


def test_ollamas_own_variable_gives_the_address(ollama, monkeypatch, capsys):
    monkeypatch.setenv("OLLAMA_API_BASE", ollama)
    [[name]] = solved(capsys, "--model", "ollama_chat/smol")["models"].values()
    assert name.startswith("smol@")


@pytest.mark.parametrize("server", ["ollama", "proxy"])
def test_an_unknown_model_stops_the_run_and_the_known_ones_are_named(server, request):
    with pytest.raises(mr.RunStopped, match=r"cannot be used.*lists .*smol"):
        ask(mr.lm("absent", api_base=request.getfixturevalue(server)))


@pytest.mark.parametrize("server", ["llama_cpp", "proxy"])
def test_a_wrong_key_stops_the_run(server, request):
    with pytest.raises(mr.RunStopped, match="key"):
        ask(mr.lm("smol", api_base=request.getfixturevalue(server), api_key="sk-another"))


def test_eval_finishes_problems_that_overfill_llama_cpps_shared_context(llama_cpp, tmp_path, capsys):
    rows = [{"problem": f"Add these up: {f'{number} ' * 50}", "answer": "1"} for number in range(4)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--program", "cot", "--model", "smol", "--api-base", llama_cpp, "--out", str(tmp_path / "run")]
    always_one = "extra_body=" + json.dumps({"grammar": 'root ::= "The answer is: 1"'})
    assert cli.run(["eval", str(tmp_path / "rows.jsonl"), *flags, "--model-option", always_one, "--no-cache"]) == 0
    records = [json.loads(line) for line in (tmp_path / "run/records.jsonl").read_text().splitlines()]
    assert len(records) == 4 and all(record["usage"]["prompt_tokens"] > CONTEXT / 4 for record in records)
    assert sum(record["usage"].get("failed", 0) for record in records) > 0  # The server really was full.
    assert [record["answer"] for record in records] == ["1"] * 4


def test_llama_cpp_tells_its_context_and_that_the_model_does_not_think(llama_cpp):
    profile = profile_of(mr.lm("smol", api_base=llama_cpp, cache=False))
    assert (profile.context, profile.thinks) == (CONTEXT, False)


@pytest.mark.parametrize(
    ("server", "setting"), [("llama_cpp", "--ctx-size"), ("ollama", "num_ctx"), ("proxy", "larger context")]
)
def test_a_prompt_that_cannot_fit_is_never_answered_and_the_setting_is_named(server, setting, request):
    lm = mr.lm("smol", api_base=request.getfixturevalue(server), **BRIEF)
    with pytest.raises(ContextError, match=setting):
        ask(lm, r"\frac{1}{2}+" * 1500)


def test_a_cut_off_reply_without_thinking_has_no_reasoning_tokens(llama_cpp):
    lm = mr.lm("smol", api_base=llama_cpp, thinking="high", max_tokens=3, ignore_eos=True, cache=False)
    with Meter().running() as meter, pytest.raises(CutOffError, match=r"--max-tokens$"):
        ask(lm, retry_cut_off=False)
    assert (meter.usage.completion_tokens, meter.usage.reasoning_tokens) == (3, 0)


def test_ollama_reads_every_demonstration_of_a_prompt_beyond_its_context(ollama):
    role = Role("asker", dspy.Signature("question -> text"))
    role.demos = [{"question": f"{number} + " * 10, "text": "Many."} for number in range(8)]
    with Meter().running() as meter:
        role(question=PROBLEM, lm=mr.lm("smol", api_base=ollama, **BRIEF))
    assert meter.usage.prompt_tokens / meter.usage.calls > 8 * 30 > 128
    assert httpx.get(f"{ollama}/api/ps").json()["models"][0]["context_length"] >= 4096


def test_ollama_does_not_shift_the_prompt_out_under_a_long_reply(ollama):
    counting = "Write a long story about these numbers: " + ", ".join(map(str, range(1, 28)))
    lm = mr.lm("smol", api_base=ollama, num_ctx=128, max_tokens=40, cache=False)
    lm(counting)
    reply = lm.history[-1]["response"]
    assert reply.finish_reason == "length" and reply.usage.input_tokens + reply.usage.output_tokens <= 129


def test_ollama_samples_as_its_modelfile_and_the_user_say(ollama):
    def replies(**settings):
        lm = mr.lm("smol", api_base=ollama, max_tokens=6, cache=False, **settings)
        return {lm("Name a thing.", seed=seed)[0] for seed in range(3)}

    assert len(replies()) == len(replies(temperature=2, top_k=1)) == 1 < len(replies(temperature=2))


def test_ollama_is_given_no_prefill_since_it_would_start_a_new_turn(ollama):
    assert not profile_of(mr.lm("smol", api_base=ollama, prefill=True, cache=False)).prefill


def test_another_model_behind_one_name_on_ollama_is_not_served_from_the_cache(ollama_and_create):
    address, create = ollama_and_create

    def run():
        return solve(mr.lm("changing", api_base=address, **{**BRIEF, "cache": True}), "cot")

    create("changing", top_k=1)
    first, again = run(), run()
    create("changing", top_k=2)
    changed = run()
    assert again.paid.calls == 0 < changed.paid.calls and first.usage.models != changed.usage.models


def test_the_proxys_own_cost_is_the_cost(proxy, capsys):
    usage = solved(capsys, "--model", "smol", "--api-base", proxy, "--set", "budget_dollars=1000")
    assert usage["cost"] == usage["completion_tokens"] > 0


def test_llama_cpp_streams_in_pieces(llama_cpp):
    role = Role("asker", dspy.Signature("question -> text"))
    with dspy.context(lm=mr.lm("smol", api_base=llama_cpp, **{**BRIEF, "stop": ["."]})):
        *pieces, result = dspy.streamify(role, async_streaming=False)(question="What is the capital of France?")
    assert len(pieces) > 2 and result.text


def test_a_rerun_on_llama_cpp_comes_from_the_cache(llama_cpp):
    runs = [solve(mr.lm("smol", api_base=llama_cpp, **{**BRIEF, "cache": True}), "cot") for _ in range(2)]
    assert runs[1].paid.calls == 0 < runs[0].paid.calls


def test_ollama_takes_a_schema_and_gives_log_probabilities(ollama):
    form = {"type": "json_schema", "json_schema": {"name": "word", "schema": {"enum": ["pear"]}}}
    (reply,) = mr.lm("smol", api_base=ollama, max_tokens=9, cache=False)("Hi.", response_format=form, logprobs=True)
    assert json.loads(reply["text"]) == "pear" and reply["logprobs"]["content"]
