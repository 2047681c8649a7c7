"""MDToC on the Game of 24 with its generator tuned, beside `cot-sc` on the same tokens.

Usage: python benchmarks/game24.py
       python benchmarks/game24.py --model NAME [--train N] [--problems N] [--data-dir DIR] [--program FILE]
                                   [--records FILE] [--traces FILE]

With no model it prints the table from the kept records. With one, it tunes the generator on its own calls at puzzles of
ranks 801 to 900, unless the program's file is there already. That is one learner of `compile`, without the race and
the verdict, which need far more puzzles than the test has. It then scores puzzles of ranks 901 to 1000 that `papers.py`
does not use. Tuning resumes from the cache, and a result that is in the records is not asked for again.
"""

import argparse
from collections import Counter
from pathlib import Path

import dspy
from kept import FOLDER, Row, append, read, shuffled
from papers import PROBLEMS, SAMPLING, TRAINING_RANKS, model_with, row_of
from papers_tables import print_table, samples_to_match

import metareason as mr
from metareason.cli.model_options import add_model_options
from metareason.data import load
from metareason.evaluate.loop import as_finished
from metareason.evaluate.problems import Caller, prepare
from metareason.evaluate.records import Record
from metareason.evaluate.solving import Solver
from metareason.optimize.options import Options
from metareason.optimize.role_cases import check_listing
from metareason.optimize.role_tuning import learn_roles
from metareason.optimize.training import Training
from metareason.programs.generator import Generator

RECORDS, PROGRAM = FOLDER / "game24.jsonl", FOLDER / "game24_mdtoc.json"


def tune_generator(args: argparse.Namespace) -> None:
    training = load("game24", "train", args.data_dir)
    puzzles = shuffled([each for each in training if int(each.id.removeprefix("game24-")) in TRAINING_RANKS])
    start = mr.MDToC(preset="game24", backtracks=2)
    options = Options(roles=["generator"], concurrency=args.concurrency)
    learned = learn_roles(start, Training(prepare(puzzles[: args.train], start), [], options, print))
    print(*learned.notes, sep="\n", flush=True)
    mr.save(next(iter(learned.candidates.values()), start), args.program)


def unused_puzzles(args: argparse.Namespace) -> list[dspy.Example]:
    """The test puzzles that come after those of `papers.py`, on which `backtracks` was chosen."""
    return shuffled(load("game24", "test", args.data_dir))[PROBLEMS["game24"] :][: args.problems]


def moves_of(puzzle: dspy.Example, record: Record) -> Counter[str]:
    """The lines that the generator listed. One that code had to correct is not legal."""
    moves = Counter[str]()
    for predictor, _, call in record.trace:
        if isinstance(predictor, Generator):
            listing = check_listing(puzzle.task, call.arguments, call.calculation)
            moves.update(proposed=len(listing.lines), legal=listing.legal, distinct=len(listing.distinct))
    return moves


def score(args: argparse.Namespace, model: str, arm: str, program: dspy.Module, draw: int) -> None:
    """Add one result for each puzzle that lacks it. Once a sample is right, no further one can change the vote."""
    kept = [row for row in read(args.records) if (row["model"], row["arm"]) == (model, arm)]
    done = {row["id"] for row in kept if row["draw"] == draw or row["right"]}
    missing = [puzzle for puzzle in unused_puzzles(args) if puzzle.id not in done]
    solver, place = Solver(Caller(program)), {"model": model, "arm": arm, "draw": draw}
    for puzzle, record in as_finished(lambda puzzle: (puzzle, solver(puzzle, (draw, 0))), missing, args.concurrency):
        if record.error:
            print(f"{record.id}, {arm}: {record.error} Run again to retry it.", flush=True)
            continue
        append(args.records, [place | row_of(record) | {"moves": moves_of(puzzle, record)}])
        if args.traces:
            append(args.traces, [place | record.model_dump(mode="json")])


def measure(args: argparse.Namespace) -> None:
    lm = model_with(args, **SAMPLING["game24", "mdtoc"])
    with dspy.context(lm=lm):
        if not args.program.exists():
            tune_generator(args)
        score(args, lm.model, "mdtoc", mr.load(args.program), 0)
        draw = 0  # The first draw gives a sample its price, and so says how many more there are.
        while draw < samples_to_match([row for row in read(args.records) if row["model"] == lm.model]):
            score(args, lm.model, "cot-sc", mr.SelfConsistency(1), draw)
            draw += 1


def print_tables(rows: list[Row]) -> None:
    if not rows:
        print("There are no records yet. Give a --model to make them.")
    for model in sorted({row["model"] for row in rows}):
        own = [row for row in rows if row["model"] == model]
        print(f"\ngame24, {model}. Calls and tokens are those of a mean puzzle.\n")
        print_table("game24", own)
        moves = sum((Counter(row["moves"]) for row in own), Counter())
        if proposed := moves["proposed"]:
            legal, distinct = moves["legal"] / proposed, moves["distinct"] / proposed
            print(f"Of {proposed:,} proposed moves, {legal:.0%} were legal, and {distinct:.0%} legal and distinct.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_model_options(parser)
    parser.set_defaults(model=None)
    parser.add_argument("--train", type=int, default=48, help="the most puzzles to tune on")
    parser.add_argument("--problems", type=int, default=30, help="the puzzles to score")
    parser.add_argument("--data-dir")
    parser.add_argument("--program", type=Path, default=PROGRAM, help="the tuned program's file")
    parser.add_argument("--records", type=Path, default=RECORDS)
    parser.add_argument("--traces", type=Path, help="a file for every step of every result")
    args = parser.parse_args()
    if args.model:
        measure(args)
    print_tables(read(args.records))


if __name__ == "__main__":
    main()
