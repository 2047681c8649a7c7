"""Serve a program as an OpenAI-compatible chat model. Clients must send METAREASON_SERVER_KEY, if that is set."""

import argparse
import logging
import os
import socket
import sys
from pathlib import Path

from metareason.cli import model_options, options
from metareason.cli.arguments import positive
from metareason.runtime.errors import InputError

PURPOSE = "serve a program as an OpenAI-compatible chat model"
_KEY = "METAREASON_SERVER_KEY"
_SECONDS_TO_FINISH = 30
# The defaults of these are those of `create_app`.
_LIMITS = ("queue", "request_tokens", "request_seconds")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", metavar="ADDRESS", help=f"default: 127.0.0.1; any but loopback needs {_KEY}")
    add("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 picks a free port")
    add("--name", metavar="NAME", help="the model name that clients ask for (default: the program's)")
    add("--queue", type=int, metavar="N", help="the most requests that wait (default: 128)")
    add("--request-tokens", type=positive(int), metavar="N", help="a request's budget (default: 200000)")
    add("--request-seconds", type=positive(float), metavar="N", help="its time limit (default: 600)")
    options.add_program_options(parser)


def execute(args: argparse.Namespace) -> None:
    import dspy
    import uvicorn

    from metareason.server import create_app
    from metareason.server._access import is_loopback

    api_key = os.environ.get(_KEY, "").strip() or None
    if not api_key and not is_loopback(args.host):
        raise InputError(f"To listen on {args.host!r}, which is not loopback, set {_KEY} to an API key for clients.")
    name = args.name or Path(args.program).stem
    limits = {limit: getattr(args, limit) for limit in _LIMITS if getattr(args, limit) is not None}
    with _listen(args.host, args.port) as listener:  # Before any weights are fetched.
        program = options.build_program(args)
        with dspy.context(lm=model_options.build_model(args)):
            app = create_app(program, name=name, api_key=api_key, concurrency=args.concurrency, **limits)
        dspy.cache.enable_memory_cache = False  # It would grow to a million replies. The one on disk remains.
        logging.getLogger("metareason.server").setLevel(logging.INFO)
        host = f"[{args.host}]" if ":" in args.host else args.host
        print(f"Serving {name} at http://{host}:{listener.getsockname()[1]}/v1", file=sys.stderr, flush=True)
        config = uvicorn.Config(app, lifespan="off", timeout_graceful_shutdown=_SECONDS_TO_FINISH)
        logging.getLogger("uvicorn.error").addFilter(_is_news)
        uvicorn.Server(config).run([listener])


def _is_news(record: logging.LogRecord) -> bool:
    """A request that is cut short by shutting down needs no traceback."""
    return not record.exc_info or isinstance(record.exc_info[1], Exception)  # A cancellation is no `Exception`.


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"Cannot listen on port {port} of {host}: {error}. Give another --port or --host.") from None
    # asyncio sets this only on sockets that it makes. Without it a reply can wait 40 ms after its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
