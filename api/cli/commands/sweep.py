"""Score a program at several settings, each in a run folder of its own. Runs share their samples through the cache."""

import argparse
import hashlib
import itertools
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from metareason.cli import options, plain
from metareason.cli.arguments import pairs, positive
from metareason.cli.commands import eval as eval_command
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    import dspy

    from metareason.evaluate.totals import Summary

PURPOSE = "score a program at several settings"
_MOST_RUNS = 100
_LONGEST_NAME = 255  # What file systems allow a folder.
_UP_TO_A_SEMICOLON = re.compile(r"""(?:'[^']*'|"[^"]*"|[^;])+""")
# Any other key is a setting of the program.
_OPTIONS = {"program": str, "model": str, "thinking": str, "temperature": float, "max_tokens": positive(int)}
_OVER_HELP = f"the values of a setting, or of {', '.join(_OPTIONS)}; when repeated, every combination is run"
_OVER_HELP += "; put semicolons between signatures"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--over", action="append", required=True, metavar="KEY=A,B,C", help=_OVER_HELP)
    eval_command.configure(parser, out="the folder that gets a run folder for each setting")


def execute(args: argparse.Namespace) -> int:
    from metareason.cli.run_summary import run_in_turn, summary_to_json

    if not args.out.strip():
        raise InputError("The folder's name is empty.")
    grid, servers = _without_servers(_grid(args))
    arguments = [_options_at(values, args) for values in grid]
    options.share_tools(arguments)
    # All are built first, so that a bad value is met before anything is spent.
    loaded: dict[str, list[dspy.Example]] = {}
    points = [eval_command.build_point(at, server, loaded) for at, server in zip(arguments, servers, strict=True)]
    results, code = run_in_turn(points, [_label(values) for values in grid], dict(args.budget))
    done = list(zip(grid, results, strict=False))
    if args.json:
        print(json.dumps({"runs": [{"over": point, **summary_to_json(result)} for point, result in done]}))
    else:
        print(plain(_summary(done, Path(args.out))))
    return code


def _grid(args: argparse.Namespace) -> list[dict[str, str]]:
    """Each combination of the values."""
    given = {key.replace("-", "_").lower(): text for key, text in pairs("--over", args.over).items()}
    if len(given) < len(args.over):
        raise InputError("--over names a key twice. List all its values at once, as in samples=1,2,4.")
    values = {key: _values(key, text) for key, text in given.items()}
    for key, listed in values.items():
        if not all(listed):
            raise InputError(f"--over {key} has an empty value. List them as in samples=1,2,4.")
        if key in options.read_settings(args.set):
            raise InputError(f"{key} is given by both --set and --over.")
    combinations = list(itertools.islice(itertools.product(*values.values()), _MOST_RUNS + 1))
    if len(combinations) > _MOST_RUNS:
        raise InputError(f"A sweep has at most {_MOST_RUNS} runs.")
    return [dict(zip(values, each, strict=True)) for each in combinations]


def _values(key: str, text: str) -> list[str]:
    """The different values that one --over lists. A signature has commas of its own, so semicolons part signatures."""
    if key != "signature":
        return list(dict.fromkeys(part.strip() for part in text.split(",")))
    signatures = [part.strip() for part in _UP_TO_A_SEMICOLON.findall(text)] or [""]
    if any(signature.count("->") > 1 for signature in signatures):
        raise InputError('Put a semicolon between signatures, as in --over signature="a -> c; a, b -> c".')
    return list(dict.fromkeys(signatures))


def _without_servers(points: list[dict[str, str]]) -> tuple[list[dict[str, str]], list[str | None]]:
    """Take the address out of each `model=NAME@URL`. It may hold a key, so it is in no label or folder's name."""
    found = [re.fullmatch(r"(.+?)@(https?://.+)", point.get("model", "")) for point in points]
    named = [point | {"model": own[1]} if own else point for point, own in zip(points, found, strict=True)]
    if any(named.count(point) > 1 for point in named):
        raise InputError("--over model has one name on two servers, and a run knows a model by its name alone.")
    return named, [own[2] if own else None for own in found]


def _options_at(point: Mapping[str, str], args: argparse.Namespace) -> argparse.Namespace:
    """The options of the `eval` that runs this point."""
    at = argparse.Namespace(**vars(args))
    at.set = [*args.set, *(f"{key}={value}" for key, value in point.items() if key not in _OPTIONS)]
    for key in point.keys() & _OPTIONS:
        try:
            setattr(at, key, _OPTIONS[key](point[key]))  # type: ignore[operator]
        except (ValueError, argparse.ArgumentTypeError):
            raise InputError(f"--over {key} cannot be {point[key]!r}.") from None
    # With the program in the name, the sweeps of several programs can share a folder.
    program = [] if "program" in point else [Path(at.program).name]
    names = [*program, *(f"{key}={value}" for key, value in point.items())]
    name = quote("_".join(names), safe="=")
    if len(name) > _LONGEST_NAME:
        name = f"{name[:100]}_{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    at.out = str(Path(args.out) / name)
    return at


def _label(point: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def _summary(done: Sequence[tuple[Mapping[str, str], "Summary"]], out: Path) -> str:
    from metareason.cli.display import describe_usage
    from metareason.cli.run_summary import columns
    from metareason.runtime.usage import Usage

    rows = [["setting", "accuracy", "95% interval", "tokens a problem", "cost", "cut off", "abstained", "missing"]]
    for point, result in done:
        rows.append(
            [
                _label(point),
                "" if result.accuracy is None else f"{result.accuracy:.1%}",
                "" if result.accuracy is None else "{:.1%} to {:.1%}".format(*result.interval),
                f"{result.usage.tokens / max(result.n - result.unfinished, 1):,.0f}",
                f"${result.usage.cost:.4f}" if result.usage.cost else "",
                *(f"{n or ''}" for n in (result.usage.cut_off, result.abstained, result.errors + result.unfinished)),
            ]
        )
    paid = describe_usage(sum((result.paid for _, result in done), Usage()))
    return f"{columns(rows, names=1)}\n\nPaid now: {paid}\nFor the curves: metareason report {shlex.quote(str(out))}/*"
