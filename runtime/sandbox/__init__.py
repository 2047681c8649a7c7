"""Run model-written Python in a process that the operating system confines."""

from .policy import can_run_code, confinement
from .run import RunResult, run_python

__all__ = ["RunResult", "can_run_code", "confinement", "run_python"]
