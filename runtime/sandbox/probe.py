"""Find out which layers of confinement work here, by applying them to a process that is then thrown away."""

import os

from .confine import confine


def main() -> None:
    os.write(1, " ".join(confine(memory_mb=256, needs_open=False)).encode())
    os._exit(0)
