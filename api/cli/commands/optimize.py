"""Learn from problems with answers, compare the result with the start on held-out ones, and save the better.

The same command, run again, takes every reply that was already paid for from the cache.
"""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from metareason.cli import model_options, options, plain
from metareason.cli.arguments import positive
from metareason.cli.outputs import Output, check_outputs, has_content, write_keeping_earlier
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    import dspy

PURPOSE = "compile a program on problems with answers"
_SIZES = ("demos", "max_prompt_chars", "trials", "held_out", "validation", "seed", "mean_tokens")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_data_options(parser, "train")
    count = positive(int)
    add = parser.add_argument_group("output").add_argument
    add("--out", required=True, metavar="FILE", help="the better of the candidate and the starting program")
    add("--candidate", metavar="FILE", help="also save the candidate, whether or not it is better")
    add("--methodologies-out", metavar="FILE", help="also write the kept program's methodologies as Markdown")
    add("--pool-out", metavar="FILE", help="for spending: also write the attempts that were drawn")
    add = parser.add_argument_group("search").add_argument
    add(
        "--optimizer",
        default="auto",
        metavar="NAME",
        help="auto (default), examples, methodologies, bootstrap, gepa, random-search, mipro, simba or spending",
    )
    add("--mean-tokens", type=count, metavar="N", help="for spending: the most accuracy on N tokens a mean problem")
    add(
        "--roles",
        action="append",
        metavar="ROLE,...",
        help="the roles to tune, or a group such as solver (default: all)",
    )
    add("--teacher", metavar="NAME", help="a stronger model that writes working and functions")
    add("--reflection-model", metavar="NAME", help="the model that writes instructions (default: teacher, or --model)")
    add("--demos", type=int, metavar="N", help="the most examples in a call (default: 8 labelled, 3 worked, 2 fixed)")
    add("--max-prompt-chars", type=count, metavar="N", help="a role's instruction and demonstrations (default: 4000)")
    add("--trials", type=count, metavar="N", help="the effort of the search (the default depends on the optimizer)")
    add("--held-out", type=count, metavar="N", help="problems for the comparison (default: up to half)")
    add("--validation", type=count, metavar="N", help="problems on which candidates race (default: a quarter as many)")
    options.add_metric_option(add)
    options.add_budget_option(add)
    add("--dry-run", action="store_true", help="print the plan and stop")
    options.add_program_options(parser)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> None:
    import dspy

    from metareason.optimize import compile
    from metareason.optimize.methodologies import methodologies_text
    from metareason.runtime.scope import within

    _check_outputs(args)
    program, split = options.build_with_split(args)
    examples = options.take(split, args)
    if args.methodologies_out:
        methodologies_text(program)  # It raises if the program can have none.
    models = {
        key: model_options.build_model(args, name)
        for key in ("teacher", "reflection_model")
        if (name := vars(args)[key])
    }
    with dspy.context(lm=model_options.build_model(args)), within(seed=args.seed), _only_our_progress():
        kept = compile(
            program,
            examples,
            args.optimizer,
            metric=options.load_metric(args),
            roles=args.roles and [name.strip() for names in args.roles for name in names.split(",")],
            budget=dict(args.budget),
            concurrency=args.concurrency,
            dry_run=args.dry_run,
            progress=False,
            **models,
            **{name: vars(args)[name] for name in _SIZES if vars(args)[name] is not None},
        )
    if args.dry_run:
        if args.json:
            print(json.dumps({"plan": kept.optimization.plan.model_dump()}))
        return
    saved, said = _save(kept, args)
    if args.json:
        print(json.dumps({**kept.optimization.model_dump(), "saved": saved}))
    else:
        print(plain("\n".join([str(kept.optimization), *said])))


def _check_outputs(args: argparse.Namespace) -> None:
    """A file that cannot be written must be known before anything is spent."""
    from metareason.optimize.pool import read_pool
    from metareason.programs.methodologies import read_methodologies
    from metareason.programs.storage.saved_file import read_saved

    if args.pool_out and args.optimizer != "spending":
        raise InputError("Only --optimizer spending draws a pool for --pool-out.")
    outputs = {
        "--out": Output(args.out, "a saved program", read_saved),
        "--candidate": Output(args.candidate, "a saved program", read_saved),
        "--methodologies-out": Output(args.methodologies_out, "a file of methodologies", read_methodologies),
        "--pool-out": Output(args.pool_out, "a pool of attempts", read_pool),
    }
    named = [args.data, args.program, *options.read_settings(args.set).values()]
    check_outputs(outputs, inputs=[name for name in named if name and os.path.isfile(os.path.expanduser(name))])


def _save(kept: "dspy.Module", args: argparse.Namespace) -> tuple[dict[str, str], list[str]]:
    """Write the outputs, and lose no earlier one. Returns the name of each file by its kind, and what to tell."""
    from metareason.optimize.methodologies import methodologies_text
    from metareason.optimize.pool import write_pool
    from metareason.programs.storage.saving import save

    outcome = kept.optimization
    listed = args.methodologies_out and methodologies_text(kept)
    saved, said = {}, []
    if args.methodologies_out and not listed:
        listed = outcome.candidate and methodologies_text(outcome.candidate)
        said.append(
            "The methodologies are those of the candidate." if listed else "There are no methodologies to save."
        )
    writers: dict[str, tuple[str | None, Callable[[Path], None]]] = {
        "program": (args.out, lambda path: save(kept, path)),
        "candidate": (outcome.candidate and args.candidate, lambda path: save(outcome.candidate, path)),
        "methodologies": (listed and args.methodologies_out, lambda path: _write_text(listed, path)),
        "pool": (args.pool_out, lambda path: write_pool(outcome.pool, path)),
    }
    for kind, (name, write) in writers.items():
        if not name:
            continue
        path = Path(name).expanduser().resolve()
        if kind in ("program", "methodologies") and not outcome.improved and has_content(path):
            said.append(f"Nothing better was found, so {name} is left as it was.")
            continue
        earlier = write_keeping_earlier(path, write)
        saved[kind] = name
        said.append(
            f"Saved the {kind} as {name}" + (f", and kept the earlier one as {earlier.name}" if earlier else "")
        )
    return saved, said


def _write_text(text: str, path: Path) -> None:
    from metareason.evaluate.folder import replacing

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, "utf-8") as file:
        file.write(text)


@contextmanager
def _only_our_progress() -> Iterator[None]:
    """DSPy's optimizers print scores and draw bars of their own, on both streams."""
    logger, handler = logging.getLogger("metareason.optimize"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Plain())
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            yield
    finally:
        logger.propagate = True
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(record.getMessage())
