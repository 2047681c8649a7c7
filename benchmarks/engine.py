"""Each local engine's tokens a second through our layer, against those of the bare engine.

Usage: python benchmarks/engine.py MODEL [MODEL ...] [--pairs N] [--batch N] [--tokens N] [--words N]

A MODEL is `local`, `local/NAME`, a GGUF file or an OpenVINO folder. Our layer is `mr.lm(MODEL)`. The bare
engine is the same loaded engine, called directly with the same messages. Run it on an idle machine.
"""

import argparse
import itertools
import logging
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import dspy

import metareason as mr
from metareason.runtime.models import llama, openvino
from metareason.runtime.models.local import LocalModel, open_local

NO_THINKING = {"enable_thinking": False}
Messages = list[dict[str, str]]
numbers = itertools.count(100)


def bare_llama(model: LocalModel, chats: list[Messages], tokens: int) -> None:
    server, _ = model.send.load()
    settings = {"max_tokens": tokens, "temperature": 0, "ignore_eos": True, "chat_template_kwargs": NO_THINKING}
    with ThreadPoolExecutor(len(chats)) as pool:
        replies = list(pool.map(lambda chat: server.handle_chat_completions({"messages": chat, **settings}), chats))
    assert all(reply["usage"]["completion_tokens"] == tokens for reply in replies), replies


def bare_openvino(model: LocalModel, chats: list[Messages], tokens: int) -> None:
    engine, config = model.send.load(), openvino.import_genai().GenerationConfig()
    config.max_new_tokens, config.ignore_eos = tokens, True
    texts = [
        engine.tokenizer.apply_chat_template(c, True, model.send.template, extra_context=NO_THINKING) for c in chats
    ]
    prompts = [engine.tokenizer.encode(text, add_special_tokens=False).input_ids for text in texts]
    replies = engine.pipeline.generate(prompts, [config] * len(chats))
    assert all(len(reply.m_generation_ids[0]) == tokens for reply in replies)


def ours(lm: dspy.LM, chats: list[Messages], tokens: int) -> None:
    with ThreadPoolExecutor(len(chats)) as pool:
        list(pool.map(lambda chat: lm(chat[0]["content"], max_tokens=tokens), chats))
    assert all(call["usage"]["completion_tokens"] == tokens for call in lm.history[-len(chats) :])


def fresh_chat(words: int) -> Messages:
    """A prompt that starts like no earlier one, so that the prefix cache cannot supply it."""
    return [{"role": "user", "content": f"{next(numbers)} " + "tell me a story " * (words // 4)}]


def seconds(call: Callable[..., None], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def measure(name: str, args: argparse.Namespace) -> None:
    model = open_local(name)
    lm = mr.lm(name, temperature=0, cache=False, ignore_eos=True)
    engine, bare = ("llama.cpp", bare_llama) if isinstance(model.send, llama.Embedded) else ("OpenVINO", bare_openvino)

    def prompt_tokens(words: int) -> int:
        ours(lm, [fresh_chat(words)], 1)
        return lm.history[-1]["usage"]["prompt_tokens"]

    # This also loads the engine, and caches the template's opening, which is then not counted.
    new_tokens = prompt_tokens(args.words) - prompt_tokens(0)
    short = fresh_chat(4)
    ours(lm, [short] * args.batch, 2)
    loads = {  # The chats, the tokens of each reply, and the tokens that count.
        "prompt": (lambda: [fresh_chat(args.words)], 1, new_tokens),
        "one reply": (lambda: [short], args.tokens, args.tokens),
        f"{args.batch} at once": (lambda: [short] * args.batch, args.tokens, args.batch * args.tokens),
    }
    for load, (chats, tokens, counted) in loads.items():
        rates: dict[object, list[float]] = {ours: [], bare: []}
        sides = [(ours, lm), (bare, model)]
        for _ in range(args.pairs):
            for call, target in sides:
                rates[call].append(counted / seconds(call, target, chats(), tokens))
            sides.reverse()
        share = statistics.median(a / b for a, b in zip(rates[ours], rates[bare], strict=True))
        speeds = " | ".join(f"{statistics.median(each):.1f}" for each in rates.values())
        print(f"| {engine} | {model.name} | {load} | {speeds} | {share:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--pairs", type=int, default=3, help="how often each load is timed each way")
    parser.add_argument("--batch", type=int, default=8, help="the replies written at once")
    parser.add_argument("--tokens", type=int, default=16, help="the length of a reply")
    parser.add_argument("--words", type=int, default=128, help="the length of the long prompt")
    args = parser.parse_args()
    logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)  # Every reply here is cut off on purpose.
    print(f"Tokens a second, as medians of {args.pairs} pairs.\n")
    print("| engine | model | load | our layer | bare | share |\n" + "|---" * 6 + "|")
    for name in args.models:
        measure(name, args)


if __name__ == "__main__":
    main()
