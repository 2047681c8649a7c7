"""The options that commands share, and building what they name."""

import argparse
import inspect
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metareason.cli.arguments import pairs, positive
from metareason.cli.model_options import add_model_options, build_model, role_models
from metareason.runtime.errors import InputError, MetareasonError

if TYPE_CHECKING:
    import dspy

    from metareason.data.fields import Fields

DEFAULT_PROGRAM = "auto"
_OWN_CODE = re.compile(r"\.py(:\w*)?$")


def add_program_options(parser: argparse.ArgumentParser) -> None:
    """The program, its settings and its models."""
    add = parser.add_argument_group("program").add_argument
    add("--program", default=DEFAULT_PROGRAM, metavar="NAME|FILE", help=_PROGRAM_HELP)
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting, such as budget_tokens=2000")
    add("--tools", metavar="FILE.py", help="a file of functions that the model's programs may call")
    add_model_options(parser)


_PROGRAM_HELP = (
    f"{DEFAULT_PROGRAM} (the default), mdtoc, com, cot, cot-sc, another baseline, a saved program, or FILE.py:NAME"
)


def add_metric_option(add: Callable[..., Any]) -> None:
    """`load_metric(args)` is then the user's metric."""
    add("--metric", metavar="FILE.py:NAME", help="your own DSPy metric, a function of (gold, pred, trace=None)")


def load_metric(args: argparse.Namespace) -> Callable[..., Any] | None:
    """The function that `--metric` names, or None for the built-in grader."""
    from metareason.cli.own_code import load_named
    from metareason.evaluate.grading import check_metric

    return None if args.metric is None else check_metric(load_named("--metric", args.metric))


def add_data_options(parser: argparse.ArgumentParser, split: str) -> None:
    """Which problems."""
    parser.add_argument("data", metavar="DATA", help="a benchmark's name, `sample`, a file, or hf:OWNER/NAME")
    add = parser.add_argument_group("data").add_argument
    add("--split", default=split, metavar="NAME", help=f"train, validation or test (default: {split})")
    add_sample_options(add)
    add("--problem-column", metavar="NAME", help="the column of the problems, if its name is unusual")
    add("--answer-column", metavar="NAME", help="the column of the answers, if its name is unusual")
    kinds = ["label", "index0", "index1", "text"]
    add("--answer-kind", choices=kinds, help="how the answers name an option, if the file could mean several things")
    add("--context-column", action="append", default=[], metavar="NAME", help="a further column to show the model")
    add("--passages", choices=["supporting", "all"], default="supporting", help="what HotpotQA's search looks in")


def add_sample_options(add: Callable[..., Any]) -> None:
    """Where the benchmarks are, and how many of their problems are taken. `add` is a group's `add_argument`."""
    add("--limit", type=positive(int), metavar="N", help="a seeded sample of N problems; a larger N extends it")
    add("--first", type=positive(int), metavar="N", help="the first N problems, in place of a sample")
    add("--seed", type=int, metavar="N", help="another sample of the problems, and other samples from the model")
    add("--data-dir", metavar="DIR", help="a folder that holds the benchmarks, instead of the hub")


def add_budget_option(add: Callable[..., Any]) -> None:
    """`dict(args.budget)` is then the limits on a whole run."""
    explanation = "a limit on the whole run's calls, tokens, dollars or seconds, such as dollars=5"
    add("--budget", action="append", default=[], type=_limit, metavar="KIND=N", help=explanation)


def _limit(text: str) -> tuple[str, float]:
    kind, _, amount = (part.strip() for part in text.lower().partition("="))
    with suppress(ValueError):
        if kind in ("calls", "tokens", "dollars", "seconds"):
            limit = positive(float)(amount)
            return kind, int(limit) if limit.is_integer() else limit
    raise argparse.ArgumentTypeError(f"must be calls, tokens, dollars or seconds, as in tokens=100000, not {text!r}")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object; progress goes to standard error")


def take(
    examples: Sequence["dspy.Example"],
    args: argparse.Namespace,
    folder: Path | None = None,
    program: "dspy.Module | None" = None,
) -> list["dspy.Example"]:
    """The problems that --limit, --first and --seed choose, for a run of this program in this folder."""
    from metareason.evaluate.sampling import sample

    if args.first and args.limit:
        raise InputError("Give --limit for a sample or --first for the first problems, but not both.")
    return list(examples[: args.first]) if args.first else sample(examples, args.limit, args.seed, folder, program)


def load_split(
    args: argparse.Namespace, split: str | None = None, fields: "Fields | None" = None
) -> list["dspy.Example"]:
    """All the problems of the split that the data options name, or of another, for a program with these `fields`."""
    from metareason.data import load

    columns = {"problem_column": args.problem_column, "answer_column": args.answer_column}
    columns |= {"context_columns": args.context_column, "answer_kind": args.answer_kind}
    return load(args.data, split or args.split, args.data_dir, passages=args.passages, fields=fields, **columns)


def _training_examples(args: argparse.Namespace) -> list["dspy.Example"] | None:
    """Few-shot's examples from the data's training split, or None for the built-in ones."""
    from metareason.data import BENCHMARKS
    from metareason.programs.baselines.few_shot import choose_examples

    chosen = []
    if args.split != "train" and (args.data in BENCHMARKS or args.data.startswith("hf:")):
        try:
            # The whole split is kept out, so that the examples do not change with --limit.
            chosen = choose_examples(load_split(args, "train"), load_split(args))
        except MetareasonError as error:
            raise type(error)(f"few-shot needs the training split, or --set examples=none. {error}") from None
    if not chosen:
        logging.getLogger(__name__).warning("few-shot shows its built-in examples: this data has none to spare.")
    return chosen or None


def build_program(args: argparse.Namespace) -> "dspy.Module":
    """The program that the options name, with its per-role models."""
    return _with_role_models(_construct(args), args)


def build_with_split(
    args: argparse.Namespace, loaded: "dict[str, list[dspy.Example]] | None" = None
) -> tuple["dspy.Module", list["dspy.Example"]]:
    """The program, and all the problems of the split, whose columns are matched to the program's fields.

    Few-shot draws on the training split, and a baseline that needs annotations which the problems lack is refused.
    Calls that share the dictionary `loaded` read the data once for all programs with the same fields.
    """
    from metareason.program_fields import fields_of
    from metareason.programs.baselines.single import Helped

    program = _construct(args, has_data=True)
    fields = fields_of(program)
    loaded, shape = {} if loaded is None else loaded, f"{args.program} {fields}" if fields else ""
    if shape not in loaded:
        loaded[shape] = load_split(args, fields=fields)
    if isinstance(program, Helped):
        program.check_tasks([example.get("task") for example in loaded[shape]])
    return _with_role_models(program, args), loaded[shape]


def _construct(args: argparse.Namespace, has_data: bool = False) -> "dspy.Module":
    from metareason.cli.own_code import load_program, load_tools
    from metareason.programs.storage.catalog import PROGRAMS

    settings = read_settings(args.set)
    if args.tools is not None:
        if not _takes_tools(args):
            raise InputError(f"{args.program} takes no tools. Leave out --tools, or use a program such as auto or com.")
        settings["tools"] = load_tools(args.tools)
    if args.program == "few-shot" and has_data and "examples" not in settings:
        settings["examples"] = _training_examples(args)
    if args.program in PROGRAMS:
        return PROGRAMS[args.program](**settings)
    if _OWN_CODE.search(args.program):
        return load_program(args.program, settings)
    return _load_saved(args.program, settings)


def _with_role_models(program: "dspy.Module", args: argparse.Namespace) -> "dspy.Module":
    from metareason.programs.core.role import assign_models, roles_named

    names = role_models(args)
    for role in names:  # Before any weights are fetched.
        roles_named(program, role)
    assign_models(program, {role: build_model(args, name) for role, name in names.items()})
    return program


def _load_saved(name: str, settings: dict[str, Any]) -> "dspy.Module":
    from metareason.programs.storage.catalog import PROGRAMS
    from metareason.programs.storage.saving import load

    if not (Path(name).exists() or re.search(r"[/\\.]", name)):
        known = ", ".join(PROGRAMS)
        raise InputError(f"There is no program {name!r}. Give a saved file, FILE.py:NAME, or one of {known}.")
    return load(name, **settings)


def share_tools(each_program: Sequence[argparse.Namespace]) -> None:
    """Keep --tools from the programs that take none. If that is all of them it stays, and building refuses it."""
    without = [args for args in each_program if args.tools is not None and not _takes_tools(args)]
    if len(without) < len(each_program):
        for args in without:
            args.tools = None


def _takes_tools(args: argparse.Namespace) -> bool:
    import dspy

    from metareason.cli.own_code import load_named, load_tools
    from metareason.programs.storage.catalog import PROGRAMS
    from metareason.programs.storage.learned import has_settings

    build: Any = PROGRAMS.get(args.program)
    if _OWN_CODE.search(args.program):
        build = load_named("--program", args.program)
    elif build is None:
        build = type(_load_saved(args.program, {"tools": load_tools(args.tools)}))
    if isinstance(build, dspy.Module) or not callable(build):
        return False
    parameters = inspect.signature(build.__init__ if isinstance(build, type) else build).parameters  # type: ignore[misc]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return "tools" in parameters or (takes_any and not (isinstance(build, type) and has_settings(build)))


def read_settings(given: Sequence[str]) -> dict[str, Any]:
    """The settings that `--set` gave, as text or None."""
    settings = {key.replace("-", "_").lower(): _setting(value) for key, value in pairs("--set", given).items()}
    for name in settings.keys() & {"self", "cls"}:  # Python would take these for its own arguments.
        raise InputError(f"No program has a setting {name!r}.")
    return settings


def _setting(text: str) -> str | None:
    return None if text.lower() in ("none", "null") else text
