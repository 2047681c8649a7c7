"""The command line. Each command's module has `configure(parser)` and `execute(args)`, and imports DSPy late."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from metareason.runtime.errors import InputError, MetareasonError, RunStopped

_COMMANDS = {
    "solve": "solve one problem",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main() -> NoReturn:
    """The entry point."""
    code = run(sys.argv[1:])
    if code in (1, 130):  # Threads that still wait for a model would hold up an ordinary exit.
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run one command. Returns 0 when done, 2 for bad input, 1 for any other failure and 130 after Ctrl-C."""
    parser = _Parser(prog="metareason", description="Make a language model plan, check, run code and vote.")
    parser.add_argument("--version", action="version", version=version("metareason"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in _COMMANDS.items():
        module = import_module(f"metareason.cli.{name}")
        command = commands.add_parser(name, help=purpose, description=module.__doc__)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    logging.basicConfig(format="%(message)s")
    try:
        try:
            args = parser.parse_args(arguments)
            return args.execute(args) or 0
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("metareason: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        return 1
    except (MetareasonError, RunStopped, OSError) as error:
        print(f"metareason: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
