"""Benchmarks and users' files as `dspy.Example`s."""

from metareason.data._examples import fingerprint
from metareason.data._load import BENCHMARKS, load

__all__ = ["BENCHMARKS", "fingerprint", "load"]
