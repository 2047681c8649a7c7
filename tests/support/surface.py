"""What users can name: imports, arguments, fields, flags and routes.

After a release, `python -m support.surface` (in `tests/`) prints the list to add to `fixtures/public-surface.txt`.
"""

import argparse
import dataclasses
import enum
import inspect
from importlib import import_module
from unittest.mock import patch

import dspy
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel

import metareason as mr
from metareason import cli
from metareason.server import create_app

PACKAGES = "data evaluate metrics optimize programs programs.baselines runtime runtime.sandbox server signatures"
MODULES = "metrics.steps programs.methodologies runtime.errors"


def surface():
    """A line for each thing that a user's program may rely on."""
    return sorted({*_imports(), *_flags(), *_routes()})


def _imports():
    for name in ["", *PACKAGES.split(), *MODULES.split()]:
        module = import_module(f"metareason.{name}".rstrip("."))
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        for key in getattr(module, "__all__", own):
            if not key.startswith("_"):
                yield from _describe(f"{module.__name__}.{key}", getattr(module, key))


def _describe(name, value):
    yield name
    if inspect.isfunction(value):
        yield from _arguments(name, value)
    elif not inspect.isclass(value):
        return
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member}" for member in value.__members__)
    elif issubclass(value, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-1])
    elif issubclass(value, dspy.Signature):
        yield from (f"{name}.{field}" for field in value.fields)
    elif issubclass(value, dspy.Module):
        yield from _arguments(name, value.__init__)
        yield from _arguments(f"{name}.forward", value.forward)
    else:
        fields = value.model_fields if issubclass(value, BaseModel) else getattr(value, "__dataclass_fields__", ())
        yield from (f"{name}.{field}" for field in fields)
        if dataclasses.is_dataclass(value):
            yield from _arguments(name, value)
        for key in (key for base in value.__mro__ if base.__module__.startswith("metareason") for key in vars(base)):
            if not key.startswith(("_", "model_")) and key not in fields:
                yield from _describe(f"{name}.{key}", getattr(value, key))


def _arguments(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name}({each.name} at {place})"
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name}({each.name}=)"
    yield f"{name} needs ({', '.join(p.name for p in parameters if p.default is p.empty and 'VAR' not in p.kind.name)})"


def _flags():
    with patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=BrokenPipeError) as parse:
        cli.run([])
    for command, parser in parse.call_args.args[0]._subparsers._group_actions[0].choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"metareason {command} {flag}"
                yield from (f"metareason {command} {flag} {choice}" for choice in action.choices or ())


def _routes():
    with dspy.context(lm=dspy.utils.DummyLM([])):
        app = create_app(mr.Auto())
    for path, methods in get_openapi(title="metareason", version="1", routes=app.routes)["paths"].items():
        yield from (f"{method.upper()} {path}" for method in methods)


if __name__ == "__main__":
    print("\n".join(surface()))
