"""Models that think, whatever their name and however they show it."""

import random
import uuid

import dspy
import pytest

import metareason as mr
from metareason.programs.core.role import Role, roles
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.budget import Meter
from metareason.runtime.errors import CutOffError
from metareason.runtime.models.replies import split_thinking
from metareason.runtime.scope import within
from support.everyone import REPLIES
from support.scripted import Raw, chat_server, completion, thinker
from support.served import PROBLEM, RIGHT, ask, in_turn, listing, served, solve

HARMONY = "<|channel|>analysis<|message|>It is 13.<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>"


def in_every_role(program):
    names = {role.signature.instructions: role.name for role in roles(program)}
    # CoM's roles share their system message, so the rest get a reply that suits them all.
    rest = f"{REPLIES['default']}\n{REPLIES['selector']}"
    return lambda body: REPLIES.get(names.get(body["messages"][0]["content"]), rest)


@pytest.mark.parametrize("form", ["reasoning_content", "tags"])
@pytest.mark.parametrize("name", ["cot", "cot-sc", "auto", "mdtoc", "com"])
def test_every_program_answers_every_problem_with_no_flag(name, form, tmp_path):
    program = PROGRAMS[name]()
    problems = [{"problem": f"{who} has 6 bags of 7 pears. How many pears?", "answer": "42"} for who in ("Al", "Bo")]
    with chat_server(thinker(in_every_role(program), form)) as server, dspy.context(lm=served(server, cache=False)):
        result = mr.run(program, problems, tmp_path, progress=False)
    assert (result.correct, result.usage.cut_off) == (2, 0)
    assert result.usage.reasoning_tokens == pytest.approx(6000 * result.usage.calls, rel=0.01)
    assert result.paid.calls == len(server.requests) >= result.usage.calls
    assert not any("hmm" in str(body["messages"]) for body in server.requests)


@pytest.mark.parametrize(
    "reply",
    [
        completion(RIGHT, reasoning_content="It is 13."),
        completion(RIGHT, reasoning="It is 13."),
        completion(f"<think>\nIt is 13.\n</think>\n\n{RIGHT}"),
        completion(f"[THINK]It is 13.[/THINK]{RIGHT}"),
        completion(f"It is 13.\n</think>\n{RIGHT}"),
        completion(HARMONY.format(RIGHT)),
        completion(f"analysisIt is 13.assistantfinal{RIGHT}"),
        completion(None, reasoning_content=f"It is 13.</think>{RIGHT}"),
    ],
)
def test_thinking_in_any_form_is_kept_apart_and_counted(reply):
    with chat_server(reply) as server:
        result = solve(served(server), "cot")
    assert (result.answer, result.steps[0].thinking) == ("42", "It is 13.") and "13" not in result.solution
    assert 0 < result.usage.reasoning_tokens < result.usage.completion_tokens


def test_splitting_loses_nothing_and_leaves_plain_text_alone():
    chance, words = random.Random(0), ["a<b", "x>1", "[1]", "think", "\n", "<b>", "final", "|", "\\boxed{4}"]
    for _ in range(300):
        thought, text = (" ".join(chance.choices(words, k=chance.randint(0, 6))).strip() for _ in range(2))
        frame = chance.choice(["<think>{}</think>{}", "{}</think>\n{}", " [THINK]{}[/THINK] {}"])
        assert split_thinking(frame.format(thought, text)) == (thought, text)
        assert split_thinking(text) == ("", text)


def test_a_whole_reply_in_the_field_for_thinking_is_the_reply():
    with chat_server(completion(None, reasoning_content=RIGHT)) as server:
        assert solve(served(server), "cot").answer == "42"


def test_an_empty_thought_is_no_thinking():
    with chat_server(f"<think>\n\n</think>\n{RIGHT}") as server:
        lm = served(server)
        assert ask(lm, reply_tokens=50) == RIGHT and len(server.requests) == 1


def test_thinking_that_is_only_counted_is_noticed():
    usage = {"prompt_tokens": 9, "completion_tokens": 90, "completion_tokens_details": {"reasoning_tokens": 80}}
    with chat_server(completion(RIGHT, usage=usage)) as server, within(preferred_temperature=0.2):
        assert solve(served(server), "cot").usage.reasoning_tokens == 80
    assert ["temperature" in body for body in server.requests] == [True, False]


@pytest.mark.parametrize("form", ["reasoning", "tags", "lone"])
def test_one_reply_with_thinking_brings_room_and_the_models_own_sampling(form):
    with chat_server(thinker(RIGHT, form)) as server, within(preferred_temperature=0):
        lm = served(server)
        settings = dict(lm.kwargs)
        assert ask(lm, reply_tokens=50) == ask(lm.copy(), "And again?", reply_tokens=50) == RIGHT
    sent = [(body.get("temperature"), body.get("max_tokens")) for body in server.requests]
    assert sent == [(0, 50), (None, None), (None, None)] and lm.kwargs == settings


def test_a_reply_that_merely_runs_on_is_doubted_once():
    def endless(body):
        return completion(
            "on\n" * 5 + "and", "length", {"prompt_tokens": 9, "completion_tokens": body.get("max_tokens", 4000)}
        )

    with chat_server(endless) as server, Meter().running() as meter:
        lm = served(server)
        ask(lm, reply_tokens=50), ask(lm, "And again?", reply_tokens=50)
    assert [body.get("max_tokens") for body in server.requests] == [50, None, 50]
    assert (meter.usage.completion_tokens, meter.paid.calls) == (100, 3)


def test_a_result_does_not_depend_on_which_request_came_first_and_a_rerun_sends_none():
    def reply(body):  # It is short enough for the first request to finish, with another answer.
        return completion("The answer is: 13" if "temperature" in body else RIGHT, reasoning_content="Hm.")

    name = uuid.uuid4().hex
    with within(preferred_temperature=0.2):
        with chat_server(reply, latency=0.01, pages=listing(name, root="weights")) as server:
            first = solve(mr.lm(name, api_base=server.url))
            sent = len(server.requests)
            again = solve(mr.lm(name, api_base=server.url))
            assert len(server.requests) == sent == first.paid.calls > 5
        without_server = solve(mr.lm(name, api_base=server.url))
    assert first.votes == again.votes == without_server.votes == {"42": 5}
    assert first.usage == again.usage and first.usage.calls == 5


def test_a_run_resumes_after_the_model_has_shown_that_it_thinks(tmp_path):
    problems = [{"problem": f"{PROBLEM} ({number})", "answer": "42"} for number in range(2)]
    with chat_server(thinker(RIGHT)) as server, dspy.context(lm=served(server)):
        mr.run(PROGRAMS["cot"](), problems[:1], tmp_path, progress=False)
        assert mr.run(PROGRAMS["cot"](), problems, tmp_path, progress=False).correct == 2


@pytest.mark.parametrize(
    "pages",
    [
        listing("m", supported_parameters=["reasoning", "top_p"]),
        listing("weights.gguf", owned_by="llamacpp") | {"/props": {"chat_template": "{{ '<think>' }}"}},
    ],
)
def test_a_server_that_says_so_is_believed_from_the_first_request(pages):
    with chat_server(thinker(RIGHT), pages=pages) as server:
        assert ask(mr.lm("m", api_base=server.url, cache=False), reply_tokens=50) == RIGHT
    assert len(server.requests) == 1


@pytest.mark.parametrize(("thinking", "roles"), [(None, ["user"]), ("high", ["user"]), ("off", ["system", "user"])])
def test_smollm3s_own_template_gets_no_system_message_which_would_keep_it_from_thinking(thinking, roles):
    template = "{% if enable_thinking %}## Custom Instructions{% endif %}"
    pages = listing("weights.gguf", owned_by="llamacpp") | {"/props": {"chat_template": template}}
    with chat_server(RIGHT, pages=pages) as server:
        solve(mr.lm("m", api_base=server.url, thinking=thinking, cache=False), "cot")
    messages = server.requests[0]["messages"]
    assert [each["role"] for each in messages] == roles and messages[0]["content"].startswith("Solve the problem")


@pytest.mark.parametrize("form", ["reasoning_content", "tags"])
def test_a_thought_that_is_cut_off_names_the_flags(form):
    said = "cut off.*still thinking.*--max-tokens.*--thinking"
    with chat_server(thinker(RIGHT, form)) as server, pytest.raises(CutOffError, match=said):
        ask(served(server, max_tokens=100))
    assert {body["max_tokens"] for body in server.requests} == {100}


def test_a_users_temperature_stays_on_a_model_that_thinks():
    with chat_server(thinker(RIGHT)) as server:
        assert ask(served(server, temperature=0.3)) == RIGHT
    assert [body["temperature"] for body in server.requests] == [0.3]


def test_a_users_own_lm_keeps_its_settings_and_loses_only_a_roles_limit():
    with chat_server(thinker(RIGHT, "tags")) as server:
        lm = dspy.LM("hosted_vllm/m", api_base=server.url, api_key="none", temperature=0.5, cache=False)
        assert ask(lm, reply_tokens=50) == RIGHT
    assert [(body["temperature"], body.get("max_tokens")) for body in server.requests] == [(0.5, 50), (0.5, None)]


@pytest.mark.parametrize(
    ("level", "effort", "switches"),
    [
        ("off", "none", {"enable_thinking": False, "thinking": False}),
        ("high", "high", {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}),
    ],
)
def test_a_level_reaches_a_server_in_both_spellings(level, effort, switches):
    with chat_server(RIGHT) as server:
        ask(served(server, thinking=level))
    (body,) = server.requests
    assert (body["reasoning_effort"], body["chat_template_kwargs"]) == (effort, switches)


@pytest.mark.parametrize(
    ("name", "level", "spelled"),
    [
        ("openai/gpt-5-mini", "low", "'reasoning': {'effort': 'low'"),
        ("anthropic/claude-sonnet-4-5", "high", "'budget_tokens'"),
        ("gemini/gemini-2.5-flash", "off", "'thinkingBudget': 0"),
        ("deepseek/deepseek-reasoner", "off", "'thinking': {'type': 'disabled'}"),
        ("openrouter/qwen/qwen3-8b", "medium", "'reasoning': {'effort': 'medium'"),
    ],
)
def test_a_level_reaches_each_provider_in_its_own_spelling(name, level, spelled, hosted):
    with chat_server(Raw({"error": {"message": "seen"}}, 400)) as server, pytest.raises(mr.MetareasonError):
        ask(hosted(name, server, thinking=level))
    assert spelled in str(server.requests[0])


def test_a_model_that_cannot_stop_thinking_is_given_room():
    with chat_server(thinker(RIGHT)) as server:
        assert ask(served(server, thinking="off"), reply_tokens=50) == RIGHT


@pytest.mark.parametrize(("settings", "effort"), [({"thinks": True}, "high"), ({"thinking": "low"}, "low"), ({}, None)])
def test_a_methods_effort_yields_to_the_user_and_needs_a_model_that_thinks(settings, effort):
    with chat_server(RIGHT) as server, within(preferred_thinking="high"):
        ask(served(server, **settings))
    assert server.requests[0].get("reasoning_effort") == effort


def test_a_refused_effort_of_a_methods_is_dropped():
    refusal = Raw({"error": {"message": 'think value "high" is not supported for this model'}}, 400)
    with chat_server(in_turn(refusal, RIGHT)) as server, within(preferred_thinking="high"):
        assert ask(served(server, thinks=True)) == RIGHT
    assert "reasoning_effort" not in server.requests[1]


@pytest.mark.parametrize("field", ["thought", "thinking"])
@pytest.mark.parametrize("before", ["", "<think>Hm.</think>"])
def test_a_field_with_the_name_of_a_tag_is_no_thinking(field, before):
    reply = f"{before}<{field}>Multiply.</{field}>\n<answer>42</answer>"
    with chat_server(reply) as server, dspy.context(adapter=dspy.XMLAdapter()):
        lm = served(server)
        result = Role("asker", dspy.Signature(f"question -> {field}, answer"))(question=PROBLEM, lm=lm)
    assert (result[field], result.answer) == ("Multiply.", "42")


def test_a_model_that_thinks_only_if_asked_keeps_a_methods_preferences(hosted):
    with chat_server(Raw({"error": {"message": "seen"}}, 400)) as server:
        for settings, effort in [({}, None), ({}, "high"), ({"thinking": "off"}, "high")]:
            with within(preferred_temperature=0.2, preferred_thinking=effort), pytest.raises(mr.MetareasonError):
                ask(hosted("anthropic/claude-sonnet-4-5", server, **settings), reply_tokens=50)
    plain, asked, off = server.requests
    assert [(body["temperature"], body["max_tokens"]) for body in (plain, off)] == [(0.2, 50)] * 2
    assert "temperature" not in asked and asked["thinking"]["type"] == "enabled"
