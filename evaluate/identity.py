"""What makes two runs the same run."""

import hashlib

import dspy


def problem_key(example: dspy.Example) -> str:
    """A short hash of a problem's text, whatever its spacing. A compiled program lists these in `trained_on`."""
    return hashlib.sha256(" ".join(example["problem"].split()).encode(errors="replace")).hexdigest()[:12]
