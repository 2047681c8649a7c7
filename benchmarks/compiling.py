"""What compiling gains on four domain sets, beside the untuned program and DSPy's own optimizers.

Usage: python benchmarks/compiling.py
       python benchmarks/compiling.py BENCHMARK --model NAME --data-dir DIR [--arms NAME ...] [--problems N]
                                      [--train N] [--held-out N] [--validation N] [--trials N] [--candidate]
                                      [--programs DIR] [--records FILE] [--traces FILE]

With no benchmark it prints the tables from the kept records, and needs no model or data. DIR holds a folder for each
data set, with `train.jsonl.gz` and `test.jsonl.gz`. Compiling resumes from the cache, and a result that is in the
records is not asked for again. The records hold no text of a problem. The compiled programs and the traces do.
"""

import argparse
import gzip
import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import dspy
from compiling_tables import print_tables
from kept import FOLDER, Row, append, read, shuffled
from papers import model_with
from sklearn.feature_extraction.text import TfidfVectorizer

import metareason as mr
from metareason.cli.model_options import add_model_options
from metareason.data import load
from metareason.evaluate.loop import as_finished
from metareason.evaluate.problems import Caller, prepare
from metareason.evaluate.records import Record
from metareason.evaluate.solving import Solver
from metareason.metrics import accuracy
from metareason.optimize.methodologies.cases import number_in
from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.baselines import CoT
from metareason.programs.core.nearest import TextIndex
from metareason.runtime.budget import Meter
from metareason.runtime.metering import every_call_metered
from metareason.runtime.models.profile import declared_profile

RECORDS = FOLDER / "compiling.jsonl"
DOMAIN_ARMS = ("methodologies", "cot", "auto", "examples", "BootstrapFewShot", "GEPA")
ARMS = {
    "banking77": ("compiled", "nearest row", "auto", "LabeledFewShot", "BootstrapFewShot", "KNNFewShot"),
    "formula": DOMAIN_ARMS,
    "medcalc": DOMAIN_ARMS,
    "formula-unseen": ("methodologies", "auto"),  # Some subjects are left out of training, and only they are scored.
    "medcalc-answers": ("methodologies", "auto"),  # The training rows lose their worked solutions.
    "gsm8k": ("methodologies",),
}
TEST_ROWS = {
    "banking77": 300,
    "formula": 200,
    "medcalc": 140,
    "formula-unseen": 200,
    "medcalc-answers": 140,
    "gsm8k": 0,
}
OUR_OPTIMIZERS = {"compiled": "auto", "examples": "examples", "methodologies": "methodologies"}
UNSEEN_SUBJECTS, GSM8K_ROWS = 10, 30
GEPA_VALIDATION = 35  # The most that DSPy advises.
LONGEST_REPLY = 1024  # It ends replies that go round in circles.
MOST_ATTEMPTS = 6  # Where the model lacks a formula, its attempts never agree, and 16 of them take hours on two cores.


@dataclass(frozen=True)
class Data:
    """A benchmark's rows. `signature` is None where a problem of mathematics is the only input."""

    train: list[dspy.Example]
    test: list[dspy.Example]
    metric: Any
    signature: type[dspy.Signature] | None = None


def banking77(folder: Path) -> Data:
    def rows(split: str) -> list[dspy.Example]:
        with gzip.open(folder / f"{split}.jsonl.gz", "rt", encoding="utf-8") as lines:
            return [dspy.Example(json.loads(line)).with_inputs("text") for line in lines]

    train = rows("train")
    intents = Literal[tuple(sorted({row.intent for row in train}))]
    signature = dspy.Signature({"text": (str, dspy.InputField()), "intent": (intents, dspy.OutputField())})
    return Data(train, shuffled(rows("test")), same_intent, signature)


def same_intent(gold: dspy.Example, pred: dspy.Prediction, trace: Any = None) -> bool:
    return pred.intent == gold.intent


def same_number(gold: dspy.Example, pred: dspy.Prediction, trace: Any = None) -> bool:
    """Formula's own rule, which forgives no rounding."""
    return number_in(str(pred.answer)) == float(gold.answer)


def data_of(benchmark: str, folder: Path) -> Data:
    if benchmark == "banking77":
        return banking77(folder / benchmark)
    if benchmark == "gsm8k":
        return Data(shuffled(load("gsm8k", "train", folder))[:GSM8K_ROWS], [], accuracy)
    name, _, variant = benchmark.partition("-")
    train, test = (load(folder / name / f"{split}.jsonl.gz") for split in ("train", "test"))
    if variant == "answers":
        train = [row.without("solution").with_inputs("problem", "task") for row in train]
    if variant == "unseen":
        unseen = random.Random(0).sample(sorted({row.subject for row in train}), UNSEEN_SUBJECTS)
        train, test = (
            [row for row in train if row.subject not in unseen],
            [row for row in test if row.subject in unseen],
        )
    return Data(train, test, same_number if name == "formula" else accuracy)


class NearestRow(dspy.Module):
    """Copies the label of the nearest training row, by the retrieval that `examples` uses."""

    def __init__(self, train: list[dspy.Example]) -> None:
        self.train, self.index = train, TextIndex([row.text for row in train])

    def forward(self, text: str) -> dspy.Prediction:
        place, _ = next(self.index.nearest(text))
        return dspy.Prediction(intent=self.train[place].intent)


def untuned(data: Data) -> mr.Auto:
    return mr.Auto(MOST_ATTEMPTS, signature=data.signature)


def compile_ours(arm: str, data: Data, args: argparse.Namespace) -> tuple[dspy.Module, Row]:
    train = data.train[: args.train]
    sizes = {name: getattr(args, name) for name in ("held_out", "validation", "trials", "concurrency")}
    program = mr.compile(untuned(data), train, OUR_OPTIMIZERS[arm], metric=data.metric, **sizes)
    found = program.optimization
    print(found, flush=True)
    if args.candidate and found.candidate and not found.improved:
        program = found.candidate
    if args.programs:
        mr.save(program, args.programs / f"{args.benchmark}, {arm}.json")
    gave_up = any("gave up early" in note for note in found.notes)
    said = {"rows": len(train), "held_out": found.before.n, "verdict": found.verdict, "learner": found.learner}
    return program, said | {"gave_up": gave_up, "overruled": program is found.candidate}


def student_of(data: Data, rows: list[dspy.Example]) -> tuple[dspy.Module, list[dspy.Example]]:
    """The program that DSPy's optimizers tune, and the rows in its fields.

    For calculations it is `cot`, since `dspy.ChainOfThought` asks only for a short plan, and so starts far lower.
    """
    if data.signature is None:
        return CoT(), [row.copy(working=row.solution) if row.get("solution") else row for row in rows]
    labelled = [{name: row[name] for name in data.signature.fields} for row in rows]
    train = [dspy.Example(row).with_inputs(*data.signature.input_fields) for row in labelled]
    return dspy.ChainOfThought(data.signature), train


def compile_stock(arm: str, data: Data, args: argparse.Namespace, our_tokens: int) -> tuple[dspy.Module, Row]:
    """One of DSPy's optimizers, with its defaults. Only GEPA takes a budget, and it gets at least ours."""
    student, train = student_of(data, data.train[: args.train])

    def metric(gold: dspy.Example, pred: dspy.Prediction, *_: Any) -> float:
        return float(data.metric(gold, pred))

    def with_feedback(gold: dspy.Example, pred: dspy.Prediction, *_: Any) -> dspy.Prediction:
        feedback = f"The right answer is {gold.answer}. {gold.get('solution') or ''}"
        return dspy.Prediction(score=metric(gold, pred), feedback=feedback)

    if arm == "LabeledFewShot":
        program = dspy.LabeledFewShot().compile(student, trainset=train)
    elif arm == "BootstrapFewShot":
        program = dspy.BootstrapFewShot(metric=metric).compile(student, trainset=train)
    elif arm == "KNNFewShot":
        tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True)
        tfidf.fit([row.text for row in train])
        embedder = dspy.Embedder(lambda texts: tfidf.transform(texts).toarray(), caching=False)
        program = dspy.KNNFewShot(k=3, trainset=train, vectorizer=embedder, metric=metric).compile(student)
    else:
        program = compile_gepa(student, train, with_feedback, our_tokens, args)
    return program, {"rows": len(train)}


def compile_gepa(
    student: dspy.Module, rows: list[dspy.Example], metric: Any, tokens: int, args: argparse.Namespace
) -> dspy.Module:
    """GEPA's own budget counts runs, so it is stopped after the first round by which it has spent these tokens."""
    rows = random.Random(0).sample(rows, len(rows))
    judges = min(len(rows) // 4, GEPA_VALIDATION)
    with Meter().running() as meter:
        optimizer = dspy.GEPA(
            metric,
            max_metric_calls=tokens,  # Never reached, since a run takes more than one token.
            reflection_lm=sampling_model(args),
            num_threads=args.concurrency,
            gepa_kwargs={"stop_callbacks": lambda state: meter.usage.tokens >= tokens},
        )
        return optimizer.compile(student, trainset=rows[judges:], valset=rows[:judges])


def program_of(arm: str, data: Data, args: argparse.Namespace, kept: list[Row]) -> tuple[dspy.Module, Row]:
    """The arm's program, with what there is to say of compiling it."""
    if arm == "nearest row":
        return NearestRow(data.train), {}
    if arm in ("auto", "cot"):
        return untuned(data) if arm == "auto" else CoT(), {}
    our_tokens = max((row["tokens"] for row in kept if "id" not in row and row["arm"] in OUR_OPTIMIZERS), default=0)
    if arm == "GEPA" and not our_tokens:
        raise SystemExit("Run one of our arms first, so that GEPA can be given as many tokens.")
    with Meter().running() as meter, every_call_metered():
        ours = arm in OUR_OPTIMIZERS
        program, said = compile_ours(arm, data, args) if ours else compile_stock(arm, data, args, our_tokens)
    return program, said | {"tokens": meter.usage.tokens}


def row_of(record: Record) -> Row:
    given, gold = (number_in(str(text)) for text in (record.answer, record.gold))
    is_scaled = None not in (given, gold) and any(round(given * scale, 2) == gold for scale in (100, 0.01))
    return {
        "id": record.id,
        "subject": record.subject,
        "right": record.score == 1,
        "scaled": is_scaled,
        "confidence": record.confidence,
        "tokens": record.usage.tokens,
    }


def greedy_model(args: argparse.Namespace) -> dspy.LM:
    return model_with(args, max_tokens=LONGEST_REPLY, temperature=0)


def sampling_model(args: argparse.Namespace) -> dspy.LM:
    """`Auto` samples, since it votes, and so does GEPA's reflection, as DSPy advises."""
    lm = model_with(args)
    # The limit is the model's default, so that a role that needs less still gets less.
    profile, limit = declared_profile(lm), {"max_tokens": LONGEST_REPLY}
    return lm.copy(profile=replace(profile, sampling={**profile.sampling, **limit}), **limit)


def measure(arm: str, data: Data, args: argparse.Namespace) -> None:
    lm = sampling_model(args) if arm in (*OUR_OPTIMIZERS, "auto") else greedy_model(args)
    setting = {"model": lm.model, "benchmark": args.benchmark}
    kept = [row for row in read(args.records) if setting.items() <= row.items()]
    done = {row.get("id") for row in kept if row["arm"] == arm}
    missing = [row for row in data.test[: args.problems or TEST_ROWS[args.benchmark]] if row.id not in done]
    if done and not missing:
        return
    with dspy.context(lm=lm, adapter=PlainAdapter() if args.our_adapter else None):
        program, compiled = program_of(arm, data, args, kept)
        if compiled and None not in done:
            append(args.records, [setting | {"arm": arm} | compiled])
        solver = Solver(Caller(program), metric=data.metric)
        for record in as_finished(solver, prepare(missing, program) if missing else [], args.concurrency):
            if record.error:
                print(f"{record.id}, {arm}: {record.error} Run again to retry it.", flush=True)
                continue
            append(args.records, [setting | {"arm": arm} | row_of(record)])
            if args.traces:
                append(args.traces, [{"arm": arm} | record.model_dump(mode="json")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", nargs="?", choices=ARMS)
    add_model_options(parser)
    parser.add_argument("--arms", nargs="+", choices={arm for arms in ARMS.values() for arm in arms})
    parser.add_argument("--problems", type=int, help="only the first N test rows")
    parser.add_argument("--train", type=int, help="only the first N training rows")
    parser.add_argument("--held-out", type=int, help="how many of them our optimizers hold out")
    parser.add_argument("--validation", type=int, help="how many of them their candidates race on")
    parser.add_argument("--trials", type=int, help="how many of them are run to find worked examples")
    parser.add_argument("--candidate", action="store_true", help="score the best candidate, whatever the verdict on it")
    parser.add_argument("--our-adapter", action="store_true", help="for DSPy's programs, if its own fails on the model")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--programs", type=Path, metavar="DIR", help="a folder for our compiled programs")
    parser.add_argument("--records", type=Path, default=RECORDS)
    parser.add_argument("--traces", type=Path, help="a file for every step of every result")
    args = parser.parse_args()
    if args.benchmark:
        if not args.data_dir:
            parser.error("give the data's folder with --data-dir")
        data = data_of(args.benchmark, args.data_dir)
        for arm in args.arms or ARMS[args.benchmark]:
            measure(arm, data, args)
    print_tables(read(args.records), ARMS)


if __name__ == "__main__":
    main()
