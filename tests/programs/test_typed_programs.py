"""What a DSPy developer expects of a program that has their own signature."""

import asyncio
import itertools
import json
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import dspy
import numpy as np
import pytest
from dspy.streaming import StatusMessage, StatusMessageProvider, StreamListener, StreamResponse
from pydantic import BaseModel, Field, PastDate, StringConstraints, field_validator

import metareason as mr
from metareason.programs.baselines import CoT, FewShot, ZeroShot
from metareason.programs.core.examples import NearestExamples, give_examples
from metareason.programs.core.interface import Interface
from metareason.programs.core.role import roles
from metareason.runtime.budget import Budget
from metareason.runtime.models.profile import ModelProfile
from support.everyone import answers_42
from support.scripted import scripted
from support.typed import ask, returning

Team = Literal["billing", "tech_support"]
BILLING = "Reasoning: It is about money.\nTeam: billing"


class Route(dspy.Signature):
    """Route the ticket by our house rules."""

    ticket: str = dspy.InputField(desc="as the customer wrote it")
    team: Team = dspy.OutputField()


TICKETS = [
    dspy.Example(ticket="My card was charged", team="billing").with_inputs("ticket"),
    dspy.Example(ticket="The app crashes", team="tech_support").with_inputs("ticket"),
]


def numbered(template):
    numbers = itertools.count()
    return lambda call: template.replace("#", str(next(numbers)))


def in_turn(*replies):
    """A model that gives these replies to whichever role asks, and then repeats the last."""
    every = itertools.chain(replies, itertools.repeat(replies[-1]))
    return scripted(default=lambda call: next(every))


@pytest.mark.parametrize("kind", [mr.Auto, mr.MDToC, mr.CoM, mr.SelfConsistency, CoT, ZeroShot, FewShot])
def test_the_users_instruction_leads_every_prompt_once(kind):
    lm = answers_42(default=BILLING)
    assert ask(kind(Route), lm, ticket="Refund me").team == "billing"
    for call in lm.engine.calls:
        assert call.system.startswith(Route.instructions) and "as the customer wrote it" in call.system
        assert call.prompt.count("house rules") == call.prompt.count("tech_support") == 1
        assert "boxed" not in call.prompt and len(call.messages) == 1


def test_the_signature_may_come_first():
    assert mr.Auto("question -> answer", 4).settings == mr.Auto(4, signature="question -> answer").settings
    assert (mr.Auto(4).attempts, mr.Auto("4").attempts, mr.Auto(4).interface) == (4, 4, None)
    with pytest.raises(mr.InputError, match="two signatures"):
        mr.Auto(Route, signature=Route)


@pytest.mark.parametrize(
    ("name", "text", "calls"),
    [
        ("summary", "Charge #", 2),
        ("gist", "They were charged # times.", 2),
        ("gist", "double charge #", 4),
        ("title", "Charge #", 4),
    ],
)
def test_the_vote_is_on_the_fields_that_can_agree(name, text, calls):
    lm = scripted(default=numbered(f"Team: billing\n{name}: {text}"))
    result = ask(mr.Auto(returning(team=Team, **{name: str})), lm, text="Refund me")
    assert (result.team, result[name], result.usage.calls) == ("billing", text.replace("#", "0"), calls)
    assert result.confidence > 0.95


def test_free_text_comes_from_a_winning_attempt():
    lm = in_turn("Team: tech_support\nSummary: A crash", "Team: billing\nSummary: A charge")
    result = ask(mr.Auto(returning(team=Team, summary=str)), lm, text="Refund me")
    assert (result.team, result.summary, list(result.votes.values())) == ("billing", "A charge", [3, 1])


def test_a_short_text_beside_a_number_is_voted_on():
    lm = in_turn("Name: Ann\nAge: 30", "Name: Bob\nAge: 30")
    assert ask(mr.Auto(returning(name=str, age=int)), lm, text="Who?").name == "Bob"


def test_short_answers_agree_and_prose_takes_one_attempt():
    program, inputs = mr.Auto("context, question -> answer"), {"context": "A guide.", "question": "Where?"}
    short = ask(program, in_turn("Answer: The Louvre.", "**Answer:** louvre"), **inputs)
    assert (short.usage.calls, short.confidence > 0.95) == (2, True)
    prose = ask(program, scripted(default=numbered("Answer: It hangs in room # of the Louvre.")), **inputs)
    assert (prose.answer, prose.usage.calls, prose.confidence) == ("It hangs in room 0 of the Louvre.", 1, None)


@pytest.mark.parametrize(
    ("kind", "reply", "reason"),
    [(Team, "Value: sales", "one of billing"), (Route, 'Value: {"team": 1}', "value.ticket")],
)
def test_replies_that_cannot_be_read_end_early_with_the_reason(kind, reply, reason):
    result = ask(mr.Auto(returning(value=kind)), scripted(default=reply), text="Refund me")
    assert (result.value, result.usage.calls, result.stop_reason) == (None, 3, mr.StopReason.NO_ANSWER)
    assert reason in result.stopped


def test_a_long_context_is_sent_once_in_each_call():
    lm = scripted(default="Answer: Paris")
    ask(mr.Auto("context, question -> answer"), lm, context="needle " + "hay " * 100_000, question="Where?")
    assert [(call.prompt.count("needle"), call.prompt.count("Where?")) for call in lm.engine.calls] == [(1, 1), (1, 2)]


@pytest.mark.parametrize("name", ["answer", "confidence", "solution", "steps", "usage", "votes", "reasoning", "base"])
def test_an_output_may_be_named_like_a_field_of_the_result(name, tmp_path):
    program = mr.Auto(returning(team=Team, **{name: list[int]}))
    lm = scripted(default=f"Team: billing\n{name}: [1, 2]")
    result = ask(program, lm, text="Refund me")
    assert result[name] == json.loads(json.dumps(result.toDict()))[name] == result.copy()[name] == [1, 2]
    assert mr.Result.of(result).confidence > 0.95 and mr.Result.of(result).usage.calls == 2
    with dspy.context(lm=lm):
        run = mr.run(program, [{"text": "Refund me", "team": "billing", name: [1, 2]}], out=tmp_path)
    assert [(record.outcome, record.confidence > 0.95) for record in run.records()] == [("right", True)]


@pytest.mark.parametrize("kind", [mr.Auto, mr.MDToC, mr.CoM])
def test_usage_json_and_config(kind):
    lm, temperatures = answers_42(), set()
    complete = lm.engine.complete
    lm.engine.complete = lambda request: temperatures.add(request.config.temperature) or complete(request)
    with dspy.context(lm=lm, track_usage=True):
        result = kind("question -> total: int")(question="6 * 7?", config={"temperature": 0.35})
        awaited = asyncio.run(kind().acall(problem="6 * 7?", config={"temperature": 0.35}))
    for each in (result, awaited):
        assert each.get_lm_usage()[lm.model]["prompt_tokens"] == each.usage.prompt_tokens > 0
    assert json.loads(json.dumps(result.toDict()))["total"] == 42 and temperatures == {0.35}


def test_an_input_may_be_named_like_an_option():
    lm = scripted(default="Ok: yes")
    assert ask(mr.Auto("config, task -> ok: bool"), lm, config="port=80", task="check").ok is True
    assert lm.engine.calls[0].last == "Config: port=80\n\nTask: check"


def test_a_history_is_sent_as_turns(tmp_path):
    history = dspy.History(messages=[{"question": "Capital of France?", "answer": "Paris"}])
    program = mr.Auto("history: dspy.History, question -> answer")
    mr.save(program, tmp_path / "chat.json")
    for each in (program, mr.load(tmp_path / "chat.json")):
        lm = scripted(default="Answer: Rome")
        assert ask(each, lm, history=history, question="And Italy?").answer == "Rome"
        assert lm.engine.calls[0].messages == ["Question: Capital of France?", "Answer: Paris", "Question: And Italy?"]


def test_the_users_own_adapter_is_told_the_task():
    lm = scripted(default="[[ ## working ## ]]\nMoney.\n[[ ## answer ## ]]\nbilling\n[[ ## completed ## ]]")
    with dspy.context(adapter=dspy.ChatAdapter()):
        assert ask(mr.Auto(Route), lm, ticket="Refund me").team == "billing"
    assert all(call.system.startswith(Route.instructions) for call in lm.engine.calls)


def test_reasoning_is_asked_for_unless_the_demonstrations_show_none():
    lm = scripted(default=BILLING)
    assert ask(CoT(Route), lm, ticket="Refund me").reasoning == "It is about money."
    ask(dspy.LabeledFewShot().compile(CoT(Route), trainset=TICKETS), lm, ticket="Refund me")
    assert ['"Reasoning:"' in call.system for call in lm.engine.calls] == [True, False]


def test_an_optimizers_instruction_is_sent():
    program, lm = mr.Auto(Route), scripted(default=BILLING)
    for role in roles(program):
        role.signature = role.signature.with_instructions(f"{role.signature.instructions}\nCards go to billing.")
    ask(program, lm, ticket="Refund me")
    assert all("Cards go to billing." in call.system and "Solve" not in call.system for call in lm.engine.calls)


@pytest.mark.parametrize("kind", [mr.Auto, mr.SelfConsistency, ZeroShot, mr.MDToC, mr.CoM])
def test_labelled_examples_reach_the_roles_that_solve(kind):
    lm = answers_42(default=BILLING)
    ask(dspy.LabeledFewShot().compile(kind(Route), trainset=TICKETS[1:]), lm, ticket="Refund me")
    for call in lm.engine.calls:
        solves = call.role in ("stepwise", "rereader", "solver", "conclusion")
        assert call.messages[:-1] == ["Ticket: The app crashes", "Team: tech_support"] * solves


@pytest.mark.parametrize("field", ["problem", "question"])
def test_untyped_examples_reach_every_way(field):
    examples = [dspy.Example({field: "What is 2 + 2?", "answer": 4})]
    program, lm = dspy.LabeledFewShot().compile(mr.Auto(policy={"first": 3}), trainset=examples), answers_42()
    ask(program, lm, problem="6 * 7?")
    assert [call.messages[:-1] for call in lm.engine.calls] == [["What is 2 + 2?", r"The answer is \boxed{4}."]] * 3


def test_nearest_rows_are_shown_in_the_form_that_is_asked_for():
    program, lm = mr.Auto(Route, policy={"first": 3}), scripted(default=BILLING)
    rows = [{"problem": "Ticket: Refund my fee", "answer": "billing", "working": "A fee.\n**Team:** Billing"}]
    for role in roles(program):
        give_examples(role, NearestExamples(rows, ["problem"], 8, 1000))
    ask(program, lm, ticket="Refund me")
    assert [call.messages[:-1] for call in lm.engine.calls] == [
        ["Ticket: Refund my fee", "Reasoning: A fee.\nTeam: billing"]
    ] * 3


def test_stock_bootstrapping_and_nearest_neighbours_work():
    def metric(gold, prediction, trace=None):
        return gold.team == prediction.team

    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return np.array([["card" in text, "app" in text] for text in texts], float)

    lm = scripted(default=BILLING)
    with dspy.context(lm=lm):
        bootstrapped = dspy.BootstrapFewShot(metric).compile(mr.Auto(Route), trainset=TICKETS)
    ask(bootstrapped, lm, ticket="Refund me")
    shown = ["Ticket: My card was charged", BILLING, "Ticket: The app crashes", "Team: tech_support"]
    assert [call.messages[:-1] for call in lm.engine.calls[-2:]] == [shown, shown]
    nearest = dspy.KNNFewShot(1, TICKETS, dspy.Embedder(embed, caching=False), metric=metric).compile(mr.Auto(Route))
    assert ask(nearest, lm, ticket="The app is slow").team == "billing"
    assert (embedded[-1], lm.engine.calls[-1].messages[:-1]) == ("ticket: The app is slow", shown[2:])


class Desk(dspy.Module):
    def __init__(self):
        super().__init__()
        self.route = mr.Auto(Route)

    def forward(self, ticket):
        return self.route(ticket=ticket)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_has_a_status_for_each_attempt_and_the_final_value(is_async):
    program = mr.Auto(Route) if is_async else Desk()
    listeners = [StreamListener("team")]
    stream = dspy.streamify(program, stream_listeners=listeners, is_async_program=is_async, async_streaming=False)
    with dspy.context(lm=scripted(default=BILLING)):
        *statuses, value, result = stream(ticket="Refund me")
    assert [type(each) for each in statuses] == [StatusMessage] * 2 and "billing" in statuses[0].message
    assert (type(value), value.chunk, value.is_last_chunk, result.team) == (StreamResponse, "billing", True, "billing")


@pytest.mark.parametrize("kind", [mr.Auto, mr.MDToC, mr.CoM])
def test_an_untyped_program_streams_with_the_users_own_statuses(kind):
    class Calling(StatusMessageProvider):
        def lm_start_status_message(self, instance, inputs):
            return "calling"

    stream = dspy.streamify(kind(), Calling(), [StreamListener("answer")], async_streaming=False)
    with dspy.context(lm=answers_42()):
        *statuses, value, result = stream(problem="6 * 7?")
    assert (value.chunk, statuses.count(StatusMessage("calling"))) == ("42", result.usage.calls)


class Part(BaseModel):
    """A spare part."""

    code: str = Field(pattern=r"^[A-Z]\d$", description="from the catalogue")
    count: int = Field(default=2, ge=1, multiple_of=2)
    tags: list[str] = Field(default_factory=list)


class Stocked(Part):
    @field_validator("code")
    @classmethod
    def in_stock(cls, code):
        if code == "Z9":
            raise ValueError("it is sold out")
        return code


def test_a_saved_signature_keeps_what_a_schema_can_hold(tmp_path):
    program = mr.Auto(returning(part=Part, sure=bool))
    mr.save(program, tmp_path / "part.json")
    replies = [f"Part: {part}\nSure: yes" for part in ('{"code": "x"}', '{"code": "A1", "count": 3}', '{"code": "A1"}')]
    first, second = in_turn(*replies), in_turn(*replies)
    loaded = ask(mr.load(tmp_path / "part.json"), second, text="A part")
    assert loaded.part.model_dump() == ask(program, first, text="A part").part.model_dump()
    assert loaded.part.model_dump() == {"code": "A1", "count": 2, "tags": []}
    assert first.engine.calls == second.engine.calls and "from the catalogue" in first.engine.calls[0].system


def test_a_program_never_runs_without_its_validators(tmp_path):
    signature, path = returning(parts=list[Stocked]), tmp_path / "parts.json"
    mr.save(mr.Auto(signature), path)
    lm = scripted(default='Parts: [{"code": "Z9"}]')
    with pytest.raises(mr.InputError, match=r"Stocked\.in_stock.*signature="):
        ask(mr.load(path), lm, text="A part")
    assert "sold out" in ask(mr.load(path, signature=signature), lm, text="A part").stopped


def test_a_signature_of_the_last_release_is_read():
    task = {"kind": "typed", "json_schema": '{"enum": ["billing", "tech_support"]}', "asked": "the team"}
    assert Interface({"fields": Route.model_json_schema(), "task": task}).task.forms == Interface(Route).task.forms


def test_an_assigned_setting_is_saved(tmp_path):
    program = mr.Auto(Route)
    program.min_confidence, program.attempts, program.checks, program.policy = 0.9, 5, False, {"lead": 3}
    program.budget = Budget(calls=9)
    program.budget_tokens = 4000
    mr.save(program, tmp_path / "route.json")
    loaded = mr.load(tmp_path / "route.json")
    assert (loaded.min_confidence, loaded.attempts, loaded.checks, loaded.policy.lead) == (0.9, 5, False, 3)
    assert loaded.budget == program.budget == Budget(calls=9, tokens=4000)
    with pytest.raises(mr.InputError, match="attempts"):
        program.attempts = 0


def test_a_way_of_your_own_is_given_the_instruction():
    seen, lm = [], scripted(default=BILLING)

    def mine(problem, task):
        seen.append(problem)
        return "billing"

    assert ask(mr.Auto(Route, ways=[mine, CoT()]), lm, ticket="Refund me").team == "billing"
    assert "house rules" in seen[0] and lm.engine.calls[0].last == "Ticket: Refund me"


@pytest.mark.parametrize("others", [{}, {"paid": bool}])
def test_names_that_differ_are_voted_on_until_one_leads(others):
    names = ["Acme Corp", "Globex Inc", "Initech Ltd", "Umbrella Group", "Globex Inc"]
    lm = in_turn(*(f"Vendor: {name}" + "\nPaid: true" * len(others) for name in names))
    result = ask(mr.Auto(returning(vendor=str, **others)), lm, text="Who?")
    assert result.vendor == "Globex Inc" and result.confidence < 0.7


def test_a_short_field_is_voted_on_whatever_its_name():
    lm = in_turn("Team: billing\nCancel reason: price", "Team: billing\nCancel reason: moving")
    assert ask(mr.Auto(returning(team=Team, cancel_reason=str)), lm, text="Why?").cancel_reason == "moving"


def test_a_run_does_not_hold_a_paraphrase_against_a_right_label(tmp_path):
    rows = [{"text": "Refund me", "team": "billing", "summary": "The card was charged twice."}]
    with dspy.context(lm=scripted(default="Team: billing\nSummary: They paid for it two times.")):
        assert mr.run(mr.Auto(returning(team=Team, summary=str)), rows, tmp_path).accuracy == 1


def test_a_module_that_returns_our_result_is_scored_on_its_outputs(tmp_path):
    desk = Desk()
    desk.route = mr.Auto("ticket -> team, steps: list[str]")
    rows = [dspy.Example(ticket="Refund me", team="billing", steps=["refund"]).with_inputs("ticket")]
    with dspy.context(lm=scripted(default='Team: billing\nSteps: ["ignore"]')):
        [record] = mr.run(desk, rows, tmp_path).records()
    assert (record.outcome, record.outputs) == ("wrong", {"team": "billing", "steps": ["ignore"]})


def test_com_takes_no_number_from_its_plan():
    lm = answers_42(analysis="The plan is 7.", conclusion="I do not know.")
    assert ask(mr.CoM("question -> price: int", k=2), lm, question="What does plan 7 cost?").price is None


class Tree(BaseModel):
    size: int
    kids: list["Tree"] = []


class File(BaseModel):
    key: int = Field(alias="_id")


@pytest.mark.parametrize(
    ("kind", "reply", "is_read"),
    [
        (dspy.Code["python"], "Value:\n```python\nprint(1)\n```", True),
        (dspy.Reasoning, "Value: because", True),
        (File, 'Value: {"_id": 4}', True),
        (Tree, 'Value: {"size": 1, "kids": [{"size": 2}]}', True),
        (Tree, 'Value: {"size": 1, "kids": [{"size": "bad"}]}', False),
    ],
)
def test_a_loaded_program_reads_what_the_saved_one_did(kind, reply, is_read, tmp_path):
    program = mr.Auto(returning(value=kind, count=int))
    mr.save(program, tmp_path / "p.json")
    lm = scripted(default=f"{reply}\nCount: 2")
    saved, loaded = (ask(each, lm, text="Go") for each in (program, mr.load(tmp_path / "p.json")))
    assert saved.toDict()["value"] == loaded.toDict()["value"] and (saved.value is not None) == is_read


@pytest.mark.parametrize("kind", [PastDate, Annotated[str, StringConstraints(to_upper=True)], dict[date, str], Decimal])
def test_a_rule_that_no_schema_holds_is_not_lost_in_silence(kind, tmp_path):
    mr.save(mr.Auto(returning(value=kind)), tmp_path / "p.json")
    with pytest.raises(mr.InputError, match="signature="):
        mr.load(tmp_path / "p.json")


def test_a_demonstration_that_ends_on_a_box_is_shown_in_todays_form():
    program, lm = mr.Auto(Route, 1), scripted(default=BILLING)
    demo = {"problem": "Ticket: A fee", "working": 'A fee.\nThe answer is \\boxed{"billing"}', "answer": '"billing"'}
    program.ways.parts["stepwise"].demos = [dspy.Example(demo, augmented=True)]
    ask(program, lm, ticket="Refund me")
    assert lm.engine.calls[0].messages[1] == "Reasoning: A fee.\nTeam: billing"


@pytest.mark.parametrize("choices_last", [True, False])
def test_the_choices_follow_the_input_only_for_a_model_that_would_forget_them(choices_last):
    lm = scripted(default=BILLING)
    lm.profile = ModelProfile(choices_last=choices_last)
    assert ask(mr.Auto(Route, 1), lm, ticket="Refund me").team == "billing"
    [call] = lm.engine.calls
    assert ("tech_support" in call.last, "tech_support" in call.system) == (choices_last, not choices_last)


def test_the_choices_stay_in_the_cached_opening_where_the_nearest_examples_are_shown():
    program, lm = mr.Auto(Route, 1), scripted(default=BILLING)
    lm.profile = ModelProfile(choices_last=True)
    rows = [{"ticket": "A fee", "team": "billing"}]
    give_examples(program.ways.parts["stepwise"], NearestExamples(rows, ["ticket"], 1, 1000))
    ask(program, lm, ticket="Refund me")
    [call] = lm.engine.calls
    assert "tech_support" in call.system and "tech_support" not in call.last
