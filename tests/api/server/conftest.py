import socket
import threading
from contextlib import ExitStack

import dspy
import openai
import pytest
import uvicorn

from metareason.server import create_app


@pytest.fixture
def serve():
    """Serves a program on loopback, and returns the official client."""
    with ExitStack() as stack:

        def start(program, lm, **options):
            with dspy.context(lm=lm):
                app = create_app(program, **options)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            return stack.enter_context(openai.OpenAI(base_url=url, api_key="right", max_retries=0, timeout=30))

        yield start
