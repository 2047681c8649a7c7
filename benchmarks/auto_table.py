"""The table of `auto.py`: each program is replayed over the kept attempts at the test problems."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from metareason.evaluate.report.confidence import accuracy_of_surest
from metareason.evaluate.statistics import clustered_difference
from metareason.metrics import MathTask
from metareason.optimize.fitting import Aim
from metareason.optimize.pool import Row
from metareason.optimize.replay import Replay, Runs, plain_vote, replay
from metareason.optimize.spending import fit_pool
from metareason.programs.core.attempts import Attempt, normalized
from metareason.programs.core.policy import Policy

Kept = dict[str, Any]
ORDERS = 20
BASELINES = ("cot", "cot-sc")


def finished(records: list[Kept], problems: dict[str, int]) -> list[Kept]:
    """The draws that every problem has. Short replies come first, so half a draw would flatter its way."""
    draws, kept = defaultdict(list), []
    for each in records:
        draws[each["attempt"]["way"], each["draw"]].append(each)
    for (way, _), made in draws.items():
        needed = problems["test"] if way == "cot" else sum(problems.values())
        if len(made) == needed:
            kept += made
        else:
            print(f"Left out: a draw by {way}, which has {len(made)} of its {needed} attempts.")
    return kept


def pool_of(records: list[Kept], split: str, baseline: str | None = None) -> list[Row]:
    """The attempts of a baseline, or else those of `auto`, with equal answers spelled alike."""
    attempts, right = defaultdict(list), defaultdict(set)
    for each in sorted(records, key=lambda each: (each["id"], each["draw"])):
        attempt = Attempt(**each["attempt"])
        if each["split"] == split and (attempt.way == baseline if baseline else attempt.way not in BASELINES):
            attempts[each["id"]].append(attempt)
            right[each["id"]].update(each["right"])
    return [Row(id_, normalized(made, MathTask()), sorted(right[id_])) for id_, made in attempts.items()]


def whole_vote(pool: list[Row]) -> Replay:
    runs = Runs.of(pool, ORDERS)
    return plain_vote(runs, len(runs.ways))


def print_line(name: str, ended: Replay, rival: Replay) -> None:
    scores = (each.right.astype(float).tolist() for each in (ended, rival))
    gain, low, high = (100 * value for value in clustered_difference(*scores, ended.rows.tolist()))
    surer = accuracy_of_surest(list(zip(ended.confidence, ended.right, strict=True)), len(ended.rows) / 2)
    cells = [f"{100 * ended.accuracy:.1f}", f"{ended.mean_tokens:,.0f}"]
    cells.append("" if ended is rival else f"{gain:+.1f} ({low:+.0f} to {high:+.0f})")
    cells += ["", ""] if name == "cot, greedy" else [f"{100 * surer:.1f}", f"{ended.calibration_error:.2f}"]
    print(f"| {name} | {' | '.join(cells)} |")


def only(way: str, pool: list[Row]) -> list[Row]:
    return [replace(row, attempts=[each for each in row.attempts if each.way == way]) for row in pool]


def print_ways(pool: list[Row]) -> None:
    for way in dict.fromkeys(each.way for each in pool[0].attempts):
        ended = plain_vote(Runs.of(only(way, pool), ORDERS), 1)
        print(f"One attempt by {way}: {ended.accuracy:.1%} right, on {ended.mean_tokens:,.0f} tokens.")


def print_table(records: list[Kept]) -> None:
    train, test, voted = pool_of(records, "train"), pool_of(records, "test"), pool_of(records, "test", "cot-sc")
    runs, vote = Runs.of(test, ORDERS), whole_vote(voted)
    # A fit sees no test problem, so its aim is the tokens that `cot-sc` takes on the training problems.
    in_training = whole_vote(pool_of(records, "train", "cot-sc"))
    tokens = in_training.mean_tokens
    aims = {"with no aim given": Aim(), f"with `mean_tokens` of {tokens:,.0f}": Aim(mean_tokens=tokens)}
    fits = {name: fit_pool(train, aim) for name, aim in aims.items()}
    repaired = only("sample", test)
    shared = len(repaired[0].attempts)
    programs = {
        "cot, greedy": whole_vote(pool_of(records, "test", "cot")),
        f"cot-sc of {len(voted[0].attempts)}": vote,
        f"its first {shared} samples": whole_vote([replace(row, attempts=row.attempts[:shared]) for row in voted]),
        "the same samples, repaired": whole_vote(repaired),
        f"auto, with up to {len(runs.in_order(Policy().order).ways)} attempts": replay(Policy(), runs),
        f"auto, with up to {len(runs.ways)} in the pool's ways": replay(Policy(order=runs.ways), runs),
        **{f"the same, compiled {name}": replay(fit.policy, runs) for name, fit in fits.items()},
    }
    print(f"{len(test)} test problems, each with attempts by {', '.join(runs.ways)}.\n")
    print("| program | right, % | tokens | points above cot-sc | surer half right, % | calibration error |")
    print("|---|---|---|---|---|---|")
    for name, ended in programs.items():
        print_line(name, ended, vote)
    print(f"\nOn the training problems, cot-sc is {in_training.accuracy:.1%} right.")
    for name, fit in fits.items():
        print(
            f"Compiled {name}, it kept the {'candidate' if fit.improved else 'start'}: {fit.policy.model_dump_json()}"
        )
    print_ways(test)
