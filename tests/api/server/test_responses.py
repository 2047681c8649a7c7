import itertools
import threading

import dspy
import openai
import pytest
from dspy import lm15
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from metareason.programs.baselines import CoT, SelfConsistency
from support.everyone import WORKING
from support.scripted import CutOff, Refusal, chat_server, scripted
from support.serving import ask, in_process, remote

QUESTION = {"model": "metareason", "input": "What is 6 * 7?"}
REPLY = "6 * 7 = 42\n\nThe answer is: 42"


def test_a_response_says_what_a_chat_completion_does(serve):
    client = serve(SelfConsistency(samples=3), scripted(default=WORKING))
    response, chat = client.responses.create(**QUESTION, max_output_tokens=16), ask(client)
    assert (response.output_text, response.status, response.metareason) == (REPLY, "completed", chat.metareason)
    assert (response.usage.input_tokens, response.usage.output_tokens) == (
        chat.usage.prompt_tokens,
        chat.usage.completion_tokens,
    )
    Response.model_validate(response.to_dict())


def test_the_clients_own_stream_reader_accepts_every_event(serve):
    client = serve(CoT(), scripted(default=WORKING))
    events = list(client.responses.create(**QUESTION, stream=True))
    for event in events:
        TypeAdapter(ResponseStreamEvent).validate_python(event.to_dict())
    assert [event.sequence_number for event in events] == list(range(len(events)))
    with client.responses.stream(**QUESTION) as stream:
        deltas = {event.type: event.delta for event in stream if event.type.endswith(".delta")}
        final = stream.get_final_response()
    assert deltas["response.output_text.delta"] == final.output_text == REPLY
    assert deltas["response.reasoning_summary_text.delta"] == final.output[0].summary[0].text
    assert final.metareason["answer"] == "42"


def test_earlier_output_can_be_sent_back(serve):
    lm = scripted(default=WORKING)
    client = serve(CoT(), lm)
    *_, last = client.responses.create(**QUESTION, stream=True)
    turns = [*last.response.output, {"role": "user", "content": [{"type": "input_text", "text": "Twice that?"}]}]
    client.responses.create(model="metareason", instructions="Be exact.", input=turns)
    said = f"System: Be exact.\n\nAssistant: {REPLY}\n\nThe problem to solve now:\nTwice that?"
    assert said in lm.engine.calls[-1].last


def test_dspy_is_a_client_at_its_defaults(serve, caplog):
    client = serve(CoT(), scripted(default=WORKING))
    lm = dspy.LM("openai/metareason", api_base=str(client.base_url), api_key="right", cache=False)
    predict = dspy.Predict("question -> answer: int")
    with caplog.at_level("INFO", "metareason.server"), dspy.context(lm=lm):
        assert lm(lm15.Request(model=lm.model, messages=(lm15.Message.user("What is 6 * 7?"),))).text == REPLY
        assert predict(question="What is 6 * 7?").answer == 42
        reasoned = dspy.ChainOfThought("question -> total: int")(question="What is 6 * 7?")
        assert (reasoned.total, "6 * 7 = 42" in reasoned.reasoning) == (42, True)
        *chunks, streamed = dspy.streamify(predict, async_streaming=False)(question="What is 6 * 7?")
    assert (streamed.answer, bool(chunks)) == (42, True)
    assert "/v1/responses 200" in caplog.text
    assert "/v1/chat" not in caplog.text


def test_only_a_lost_answer_is_incomplete(serve):
    lost = serve(CoT(), scripted(default=CutOff("6 * 7 = 4"))).responses.create(**QUESTION)
    assert (lost.status, lost.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    client = serve(SelfConsistency(), scripted(default=WORKING))
    assert client.responses.create(**QUESTION, extra_body={"budget_calls": 1}).status == "completed"


def test_a_failure_after_the_stream_opened_is_raised_by_the_client(serve):
    opened, turns = threading.Event(), itertools.count()
    with chat_server(lambda body: WORKING if next(turns) == 0 else opened.wait(10) and Refusal(500)) as model:
        stream = serve(SelfConsistency(samples=2), remote(model)).responses.create(**QUESTION, stream=True)
        opened.set()
        with pytest.raises(openai.APIError, match="failed"):
            list(stream)


@pytest.mark.parametrize(
    "fields",
    [
        {"input": " "},
        {"input": []},
        {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}]},
        {"input": [{"type": "function_call_output", "call_id": "1", "output": "2"}]},
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"background": True},
        {"text": {"format": {"type": "json_object"}}},
    ],
)
def test_what_cannot_be_honoured_is_refused(fields):
    reply = in_process(CoT(), scripted()).post("/v1/responses", json=QUESTION | fields)
    assert (reply.status_code, [reply.json()["error"]["param"]]) == (400, list(fields))
