"""The local engine's speed through our layer against calling it directly, and what its prefix cache saves.

Usage: python benchmarks/engine.py MODEL [--pairs N] [--tokens N] [--problems N] [--programs NAME ...]
                                         [--data NAME] [--data-dir DIR]
"""

import argparse
import statistics
import time

import dspy

import metareason as mr
from metareason.data import load
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.models.llama import Embedded
from metareason.runtime.models.weights import find_weights
from metareason.runtime.usage import Usage


def speed(model: str, pairs: int, tokens: int) -> None:
    lm = mr.lm(model, temperature=0, max_tokens=tokens, cache=False)
    server, program = Embedded(find_weights(model)).load()[0], PROGRAMS["cot-sc"](samples=1)
    problem = load("sample")[0].problem

    def through_ours() -> int:
        with dspy.context(lm=lm):
            return program(problem=problem).usage.completion_tokens

    def directly() -> int:
        body = {"messages": lm.history[-1]["messages"], "temperature": 0, "max_tokens": tokens}
        reply = server.handle_chat_completions({**body, "chat_template_kwargs": {"enable_thinking": False}})
        return reply["usage"]["completion_tokens"]

    through_ours()  # From here on both find the prompt cached, which leaves our layer the least to hide behind.
    rates: dict[object, list[float]] = {through_ours: [], directly: []}
    for pair in range(pairs):
        for call in (directly, through_ours) if pair % 2 else (through_ours, directly):
            start = time.perf_counter()
            rates[call].append(call() / (time.perf_counter() - start))
    ours, direct = rates.values()
    ratio = statistics.median(a / b for a, b in zip(ours, direct, strict=True))
    print(
        f"{lm.model}: {statistics.median(ours):.1f} tokens a second through our layer,"
        f" {statistics.median(direct):.1f} directly; ratio {ratio:.1%} (median of {pairs} pairs)"
    )


def prefixes(model: str, name: str, examples: list[dspy.Example]) -> None:
    program, usage = PROGRAMS[name](), Usage()
    with dspy.context(lm=mr.lm(model, seed=0, cache=False)):
        for number, example in enumerate(examples, 1):
            one = program(**example.inputs()).usage
            usage += one
            print(f"  problem {number}: {_share(one)}", flush=True)
    print(f"{name}, on {len(examples)} problems: {_share(usage)}")


def _share(usage: Usage) -> str:
    return (
        f"{usage.cached_tokens:,} of {usage.prompt_tokens:,} prompt tokens came from the prefix cache"
        f" ({usage.cached_tokens / usage.prompt_tokens:.1%}; {usage.calls} calls)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="local, local/smollm2-135m or a GGUF file")
    parser.add_argument("--pairs", type=int, default=6, help="the replies timed each way; 0 skips the speed")
    parser.add_argument("--tokens", type=int, default=48, help="the length of those replies")
    parser.add_argument("--problems", type=int, default=3, help="the problems for each method; 0 skips the prefixes")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=["mdtoc", "com"], help="those methods")
    parser.add_argument("--data", default="sample", help="the benchmark whose first training problems those are")
    parser.add_argument("--data-dir")
    args = parser.parse_args()
    if args.problems:  # First, while the engine has seen none of the problems.
        examples = load(args.data, "train", args.data_dir)[: args.problems]
        for name in args.programs:
            prefixes(args.model, name, examples)
    if args.pairs:
        speed(args.model, args.pairs, args.tokens)


if __name__ == "__main__":
    main()
