"""Benchmarks and users' files as `dspy.Example`s."""

from metareason.data.examples import fingerprint
from metareason.data.loading import BENCHMARKS, load

__all__ = ["BENCHMARKS", "fingerprint", "load"]
