"""Clients of our server."""

import time

import dspy
from fastapi.testclient import TestClient

import metareason as mr
from metareason.server import create_app

ASKED = [{"role": "user", "content": "What is 6 * 7?"}]


def in_process(program, lm, address="127.0.0.1", **options):
    """A client that calls the application with no socket between them."""
    with dspy.context(lm=lm):
        return TestClient(create_app(program, **options), "http://localhost", client=(address, 1))


def post(client, **fields):
    return client.post("/v1/chat/completions", json={"model": "metareason", "messages": ASKED} | fields)


def ask(client, problem="What is 6 * 7?", **options):
    return client.chat.completions.create(
        model="metareason", messages=[{"role": "user", "content": problem}], **options
    )


def remote(server):
    return mr.lm("m", api_base=server.url, api_key="upstream-secret", cache=False, num_retries=0)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
