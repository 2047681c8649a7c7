"""The process that answers questions about formulas. Only `symbolic` starts it."""

import json
import signal
import sys
import warnings
from collections.abc import Callable

from metareason.metrics.symbolic import CPU_SECONDS, MEMORY_MB
from metareason.metrics.symbolic.comparisons import equal, proportional, readable, value
from metareason.metrics.symbolic.counter_examples import QUESTIONS
from metareason.runtime.sandbox.confine import confine


def _limit(seconds: float) -> None:
    # The signal's default action kills the process, even in the middle of one long multiplication.
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)


def serve() -> None:
    """Answer one JSON request a line until the input closes."""
    questions: dict[str, Callable[..., object]] = {
        **QUESTIONS,
        "readable": readable,
        "equal": equal,
        "value": value,
        "proportional": proportional,
    }
    warnings.simplefilter("ignore")
    sys.set_int_max_str_digits(0)
    if hasattr(signal, "setitimer"):  # A parent's handling of the signal is inherited.
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    equal(r"\frac{\sqrt{8}}{2}+x^{2}", r"\sqrt{2}+x*x", 0)  # The first use loads much; no request should pay for it.
    confine(MEMORY_MB)
    replies, sys.stdout = sys.stdout, None
    sys.stderr = None
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        question, *arguments = json.loads(line)
        verdict: object
        _limit(CPU_SECONDS)
        try:
            verdict = questions[question](*arguments)
        except (MemoryError, OverflowError, RecursionError):
            verdict = None
        except Exception:  # noqa: BLE001 - The reader raises a bare Exception for text that is no formula.
            verdict = False
        _limit(0)
        print(json.dumps(verdict), file=replies, flush=True)
