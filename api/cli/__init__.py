"""The command line."""

import argparse
import io
import logging
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from metareason.runtime.errors import InputError, MetareasonError, RunStopped

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main() -> NoReturn:
    """The entry point."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show what a model writes.
    try:
        code = run(sys.argv[1:])
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        _complain(f"unexpected {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)")
        code = 1
    if code in (1, 130):  # Threads that still wait for a model would hold up an ordinary exit.
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run one command. Returns 0 when done, 2 for bad input, 1 for any other failure and 130 after Ctrl-C."""
    parser = _Parser(prog="metareason", description="Make a language model plan, check, run code and vote.")
    parser.add_argument("--version", action="version", version=version("metareason"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for _, name, _ in pkgutil.iter_modules(import_module("metareason.cli.commands").__path__):
        module = import_module(f"metareason.cli.commands.{name}")
        command = commands.add_parser(name, help=module.PURPOSE, description=module.__doc__)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    _configure_process()
    try:
        try:
            args = parser.parse_args(arguments)
            return args.execute(args) or 0
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        _complain("interrupted.")
        return 130
    except BrokenPipeError:
        return 1
    except (MetareasonError, RunStopped, OSError) as error:
        _complain(str(error))
        return 2 if isinstance(error, InputError) else 1


def _configure_process() -> None:
    """Set what a command needs of logging and of DSPy. The library leaves these to its host."""
    logging.basicConfig(format="%(message)s")
    # DSPy warns of every cut-off reply. We report one ourselves, and only if it was lost.
    logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Or DSPy downloads a table of prices.


def plain(text: str) -> str:
    """The text without the control characters that a terminal would obey."""
    return _CONTROL.sub("", text)


def _complain(message: str) -> None:
    print(f"metareason: {plain(message)}", file=sys.stderr)
