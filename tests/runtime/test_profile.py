"""What each kind of model is found to need."""

import argparse
import pickle
import subprocess
import sys

import dspy
import pytest

import metareason as mr
from metareason.cli import model_options
from metareason.runtime.models import building
from metareason.runtime.models.local import LocalModel
from metareason.runtime.models.profile import profile_of
from support.scripted import chat_server, completion
from support.served import RIGHT, ask, listing

SMOLLM3 = {"name": "local/mine", "family": "smollm3", "template": "<think>", "size": 2 * 10**9}


@pytest.fixture
def local(monkeypatch):
    """Builds a model on made-up weights. Its `sent` lists the requests."""

    def build(weights, reply=RIGHT, **settings):
        sent = []
        record = {"identity": "", "context": 16384, "template": "", "family": "llama", "grammar": True, **weights}
        model = LocalModel(**record, send=lambda body, timeout: (sent.append(body), completion(reply).body)[1])
        monkeypatch.setattr(building, "open_local", lambda name: model)
        lm = mr.lm("local", cache=False, **settings)
        lm.sent = sent
        return lm

    return build


@pytest.mark.parametrize(
    ("weights", "settings", "constrained"),
    [
        ({"name": "local/SmolLM2-1.7B-F16", "size": 3 * 10**9}, {}, True),
        ({"name": "local/SmolLM2-1.7B-F16", "size": 3 * 10**9}, {"thinking": "low"}, False),
        ({"name": "local/tiny", "size": 10**8}, {}, True),
        ({"name": "local/tiny", "size": 10**8, "template": "enable_thinking"}, {}, False),
        ({"name": "local/large", "size": 5 * 10**9}, {}, False),
        (SMOLLM3, {"thinking": "high"}, False),
        (SMOLLM3, {"grammar": True}, True),
    ],
)
def test_grammars_and_prefills_are_for_small_models_that_do_not_think(weights, settings, constrained, local):
    profile = profile_of(local(weights, **settings))
    assert (profile.grammar, profile.prefill, bool(profile.openings)) == (constrained,) * 3


def test_smollm3_needs_only_a_prefill(local):
    profile = profile_of(local(SMOLLM3))
    assert (profile.grammar, profile.prefill, profile.openings) == (False, True, {})


@pytest.mark.parametrize(("parameters", "constrained"), [(10**9, True), (8 * 10**9, False)])
def test_a_llama_cpp_server_tells_the_size_of_its_model(parameters, constrained):
    with chat_server(RIGHT, pages=listing("m", owned_by="llamacpp", meta={"n_params": parameters})) as server:
        assert profile_of(mr.lm("llama.cpp/m", api_base=server.url, cache=False)).grammar is constrained


def test_a_grammar_is_refused_while_thinking(local):
    with pytest.raises(mr.InputError, match="--thinking off"):
        local(SMOLLM3, thinking="high", grammar=True)


@pytest.mark.parametrize(("level", "tokens"), [(None, 2048), ("off", 2048), ("high", 12288)])
def test_smollm3_thinks_only_when_asked(level, tokens, local):
    lm = local(SMOLLM3, thinking=level)
    assert ask(lm) == RIGHT
    (body,) = lm.sent
    assert (body["temperature"], body["top_p"], body["max_tokens"]) == (0.6, 0.95, tokens)
    assert body["chat_template_kwargs"]["enable_thinking"] is (level == "high")


@pytest.mark.parametrize(
    ("name", "thinks", "structured"),
    [("groq/openai/gpt-oss-20b", True, True), ("openai/gpt-4o-mini", False, True), ("groq/unheard-of", None, False)],
)
def test_the_table_describes_a_hosted_model_whoever_built_it(name, thinks, structured):
    for lm in (mr.lm(name), dspy.LM(name)):
        assert (profile_of(lm).thinks, profile_of(lm).structured_output) == (thinks, structured)


@pytest.mark.parametrize(
    ("name", "settings", "thinks"),
    [
        ("anthropic/claude-sonnet-4-5", {}, False),
        ("anthropic/claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 2000}}, True),
        ("anthropic/claude-sonnet-5", {}, True),
        ("openai/gpt-5.1", {}, False),
        ("openai/gpt-5.1", {"reasoning": {"effort": "low"}}, True),
        ("openai/gpt-5", {}, True),
    ],
)
def test_a_model_that_can_think_is_not_taken_to_unless_it_does(name, settings, thinks):
    assert profile_of(mr.lm(name, **settings)).thinks is profile_of(dspy.LM(name, **settings)).thinks is thinks


def test_a_profile_survives_copying_and_pickling():
    with chat_server(RIGHT) as server:
        lm = mr.lm("m", api_base=server.url, prefill=True, price=(1, 2), timeout=50, cache=False)
        moved = pickle.loads(pickle.dumps(lm.copy(rollout_id=1)))
        assert profile_of(moved) == profile_of(lm) and profile_of(lm).prefill and ask(moved).endswith(RIGHT)


def test_a_stray_tag_does_not_make_smollm3_a_thinker(local):
    lm = local(SMOLLM3, reply=f"Well.</think>{RIGHT}")
    assert ask(lm) == RIGHT and len(lm.sent) == 1 and not profile_of(lm).thinks


def test_dspy_can_save_a_model_on_a_server_without_its_key(tmp_path):
    predictor, loaded = dspy.Predict("question -> answer"), dspy.Predict("question -> answer")
    with chat_server(RIGHT) as server:
        predictor.lm = mr.lm("m", api_base=server.url, api_key="made-up-key", cache=False)
        predictor.save(tmp_path / "saved.json")
        loaded.load(tmp_path / "saved.json", allow_unsafe_lm_state=True)
        assert ask(loaded.lm) == RIGHT and "made-up-key" not in (tmp_path / "saved.json").read_text()


def test_reading_the_table_does_not_import_litellm():
    code = "import sys, metareason as mr; mr.lm('openai/o3', thinking='low'); sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def built(*flags):
    parser = argparse.ArgumentParser()
    model_options.add_model_options(parser)
    return model_options.build_model(parser.parse_args(["--model", "openai/gpt-4o-mini", *flags]))


def test_the_flags_reach_the_model():
    options = ["--model-option", "top_p=0.9", "--model-option", "structured-output=false"]
    lm = built("--thinking", "low", "--price", "0.5, 2", "--timeout", "30", *options)
    profile = profile_of(lm)
    assert (lm.kwargs["reasoning_effort"], lm.kwargs["top_p"]) == ("low", 0.9)
    assert (profile.price, profile.timeout, profile.structured_output) == ((0.5, 2), 30, False)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--model-option", "top_p"], "NAME=VALUE"),
        (["--model-option", "top_p=high"], "top_p"),
        (["--model-option", "max_tokens=many"], "at least 1"),
        (["--model-option", "grammar=maybe"], "true or false"),
        (["--model-option", "thinking=lots"], "one of off"),
        (["--model-option", "extra_body=3"], "must be an object"),
        (["--model-option", "api_key=x"], "cannot set api_key"),
        (["--price=-1,2"], "two amounts"),
        (["--price", "nan,2"], "two amounts"),
    ],
)
def test_a_bad_option_is_refused_before_any_request(flags, said):
    with pytest.raises(mr.InputError, match=said):
        built(*flags)
