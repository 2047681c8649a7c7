"""Run a program over problems, resumably, and report on the runs."""

from metareason.evaluate.identity import problem_key
from metareason.evaluate.reading import read_run
from metareason.evaluate.regrading import regrade
from metareason.evaluate.runner import run

__all__ = ["problem_key", "read_run", "regrade", "run"]
