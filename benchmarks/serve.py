"""Send many clients at once to `metareason serve`, and check that each gets its own answer and usage.

The model is a loopback stand-in that waits, then repeats the number in its prompt. This measures the server alone.

With --memory, it sends that many different problems to `create_app` inside a host application that keeps DSPy's
defaults, and prints the process's memory and open files as it goes (Linux only).

Usage: python benchmarks/serve.py [--clients 64] [--rounds 5] [--samples 5] [--latency 0.2] [--concurrency 64]
       python benchmarks/serve.py --memory 5000 [--samples 5]
"""

import argparse
import asyncio
import gc
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import dspy
import httpx
import openai
from fastapi import FastAPI
from prometheus_client import REGISTRY

import metareason as mr
from metareason.programs.baselines import SelfConsistency
from metareason.server import create_app

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.scripted import chat_server


async def ask(client: openai.AsyncOpenAI, number: int) -> tuple[str, int, float]:
    """The reply's last line, its tokens and its seconds. Every other client streams."""
    start = time.perf_counter()
    request = {"model": "metareason", "messages": [{"role": "user", "content": f"Repeat #{number}#."}]}
    if number % 2:
        stream = await client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
        *chunks, reply = [chunk async for chunk in stream]
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    else:
        reply = await client.chat.completions.create(**request)
        text = reply.choices[0].message.content
    return text.rpartition("\n")[2], reply.usage.total_tokens, time.perf_counter() - start


async def load(url: str, clients: int, rounds: int) -> tuple[dict[int, tuple[str, int, float]], float]:
    """The replies that arrived, by number, and the seconds that all rounds took."""
    replies = {}
    async with openai.AsyncOpenAI(base_url=url, api_key="benchmark", max_retries=0, timeout=120) as client:
        await ask(client, 0)  # The server's first request imports much.
        start = time.perf_counter()
        for first in range(1, clients * rounds + 1, clients):
            numbers = range(first, first + clients)
            found = await asyncio.gather(*(ask(client, number) for number in numbers), return_exceptions=True)
            replies |= {number: each for number, each in zip(numbers, found, strict=True) if isinstance(each, tuple)}
        return replies, time.perf_counter() - start


async def watch_memory(requests: int, samples: int) -> None:
    """Eight clients ask, over both routes, whole and streamed. Each reply of the model is new, and 2,000 characters."""

    def reply(body: dict) -> str:
        model.requests.clear()  # The stand-in shares this process, and would keep them.
        number = int(re.findall(r"#(\d+)#", str(body["messages"]))[-1])
        return "word " * 400 + f"\n{number} + 1 = {number + 1}\n\\boxed{{{number + 1}}}"

    async def send(numbers: range) -> None:
        for number in numbers:
            asked = [{"role": "user", "content": f"Add 1 to #{number}#."}]
            route, field = ("responses", "input") if number % 2 else ("chat/completions", "messages")
            sent = await client.post(f"/solver/v1/{route}", json={field: asked, "stream": number % 4 > 1})
            if f"The answer is: {number + 1}" not in sent.text:
                sys.exit(f"Request {number} failed: {sent.text}")

    with chat_server(reply) as model, tempfile.TemporaryDirectory() as folder:
        dspy.configure_cache(disk_cache_dir=folder)
        dspy.configure(lm=mr.lm("stand-in", api_base=model.url))
        host, step = FastAPI(), requests // 10
        host.mount("/solver", create_app(SelfConsistency(samples=samples)))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(host), base_url="http://localhost") as client:
            for done in range(step, requests + 1, step):
                await asyncio.gather(*(send(range(done - step + first, done, 8)) for first in range(8)))
                gc.collect()
                resident, files = map(REGISTRY.get_sample_value, ["process_resident_memory_bytes", "process_open_fds"])
                objects = sys.getallocatedblocks()
                print(f"{done:>6} requests: {resident / 1e6:.1f} MB, {objects:,} allocations, {files:.0f} open files")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"clients": 64, "rounds": 5, "samples": 5, "latency": 0.2, "concurrency": 64}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--memory", type=int, metavar="REQUESTS")
    args = parser.parse_args()
    if args.memory:
        asyncio.run(watch_memory(args.memory, args.samples))
        return 0
    billed, lock = Counter(), threading.Lock()

    def reply(body: dict) -> str:
        prompt = " ".join(str(message["content"]) for message in body["messages"])
        number = int(re.findall(r"#(\d+)#", prompt)[-1])
        text = "word " * (number % args.clients) + f"\nThe answer is: {number}"  # So that no two bills are alike.
        with lock:
            billed[number] += len(prompt.split()) + len(text.split())
        return text

    with chat_server(reply, args.latency) as model:
        command = [sys.executable, "-m", "metareason", "serve", "--port", "0", "--program", "cot-sc", "--no-cache"]
        command += ["--set", f"samples={args.samples}", "--concurrency", str(args.concurrency)]
        command += ["--model", "stand-in", "--api-base", model.url]
        environment = os.environ | {"METAREASON_SERVER_KEY": "benchmark"}
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as server:
            try:
                url = next(line.split()[-1] for line in server.stderr if line.startswith("Serving"))
                threading.Thread(target=server.stderr.read, daemon=True).start()
                replies, seconds = asyncio.run(load(url, args.clients, args.rounds))
            finally:
                server.terminate()

    sent = args.clients * args.rounds
    answers = sum(text == f"The answer is: {number}" for number, (text, _, _) in replies.items())
    usages = sum(tokens == billed[number] for number, (_, tokens, _) in replies.items())
    print(f"{sent} requests, {args.clients} at once: {sent - len(replies)} lost")
    print(f"own answer: {answers}; usage equal to the model's own count: {usages}")
    print(f"most calls in flight at the model: {model.most_in_flight} (limit {args.concurrency})")
    if replies:
        waits = [wait for _, _, wait in replies.values()]
        floor = max(1, args.clients * args.samples / args.concurrency) * args.latency * args.rounds
        print(f"{seconds:.1f} s in all, {sent / seconds:.1f} requests a second; the model alone needs {floor:.1f} s")
        print(f"a request: median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s")
    return int(not answers == usages == sent)


if __name__ == "__main__":
    sys.exit(main())
