"""Serve programs as OpenAI-compatible models. Clients must send METAREASON_SERVER_KEY, if that is set."""

import argparse
import copy
import json
import logging
import os
import socket
import sys
from pathlib import Path

from metareason.cli import model_options, options
from metareason.cli.arguments import positive
from metareason.runtime.errors import InputError

PURPOSE = "serve programs as OpenAI-compatible models"
_KEY = "METAREASON_SERVER_KEY"
_SECONDS_TO_FINISH = 30
# The defaults of these are those of `create_app`.
_LIMITS = ("queue", "request_tokens", "request_seconds")
_PROGRAM_HELP = f"as in `solve` (default: {options.DEFAULT_PROGRAM}); repeat it, and --set NAME.KEY=VALUE sets just one"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_program_options(parser)
    options.add_json_option(parser)
    add = parser.add_argument_group("server", conflict_handler="resolve").add_argument
    add("--program", action="append", metavar="NAME|FILE", help=_PROGRAM_HELP)
    add("--name", action="append", default=[], metavar="NAME", help="each one's model name (default: the program's)")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help=f"default: 127.0.0.1; any but loopback needs {_KEY}")
    add("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 picks a free port")
    add("--queue", type=int, metavar="N", help="the most requests that wait (default: 128)")
    add("--request-tokens", type=positive(int), metavar="N", help="a request's budget (default: 200000)")
    add("--request-seconds", type=positive(float), metavar="N", help="its time, waiting included (default: 540)")
    add("--cache", action="store_true", help="keep replies, which hold clients' text, on disk; repeats are then free")


def execute(args: argparse.Namespace) -> None:
    import dspy
    import uvicorn

    from metareason.server import create_app
    from metareason.server.access import is_loopback

    api_key = os.environ.get(_KEY, "").strip() or None
    if not api_key and not is_loopback(args.host):
        raise InputError(f"To listen on {args.host!r}, which is not loopback, set {_KEY} to an API key for clients.")
    named = _named_programs(args)
    arguments = {name: _arguments_of(name, named, args) for name in named}
    options.share_tools(list(arguments.values()))
    limits = {limit: getattr(args, limit) for limit in _LIMITS if getattr(args, limit) is not None}
    with _listen(args.host, args.port) as listener:  # Before any weights are fetched.
        programs = {name: options.build_program(own) for name, own in arguments.items()}
        with dspy.context(lm=model_options.build_model(args)):
            app = create_app(programs, api_key=api_key, concurrency=args.concurrency, cache=args.cache, **limits)
        logging.getLogger("metareason.server").setLevel(logging.INFO)
        host = f"[{args.host}]" if ":" in args.host else args.host
        url = f"http://{host}:{listener.getsockname()[1]}/v1"
        print(f"Serving {', '.join(programs)} at {url}", file=sys.stderr, flush=True)
        if args.json:
            print(json.dumps({"url": url, "models": list(programs)}), flush=True)
        config = uvicorn.Config(app, lifespan="off", access_log=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH)
        logging.getLogger("uvicorn.error").addFilter(_is_news)
        uvicorn.Server(config).run([listener])


def _named_programs(args: argparse.Namespace) -> dict[str, str]:
    """Each --program, by the name that it is served under."""
    programs = args.program or [options.DEFAULT_PROGRAM]
    names = args.name or [Path(program.rpartition(".py:")[2]).stem for program in programs]
    if len(names) != len(programs) or len(set(names)) < len(names):
        raise InputError(f"Give each --program a --name of its own. The {len(programs)} have {', '.join(names)}.")
    return dict(zip(names, programs, strict=True))


def _arguments_of(name: str, programs: dict[str, str], args: argparse.Namespace) -> argparse.Namespace:
    """The arguments that concern one program: those for all, and then those written as NAME.KEY=VALUE."""
    own = copy.copy(args)
    own.program = programs[name]
    for option in ("set", "role_model"):
        values: dict[str, list[str]] = {owner: [] for owner in ("", *programs)}
        for given in getattr(args, option):
            owner = given.partition("=")[0].rpartition(".")[0]
            if owner not in values:
                raise InputError(f"{given!r} names no program. This server has {', '.join(programs)}.")
            values[owner].append(given.removeprefix(f"{owner}."))
        setattr(own, option, values[""] + values[name])
    return own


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
