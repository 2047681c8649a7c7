"""What a role returns."""

from collections.abc import Mapping
from typing import Any

import dspy


class Call(dspy.Prediction):
    """One call of a role. Its fields are the role's outputs, as in any prediction.

    Attributes:
        role: The role's name.
        arguments: The inputs that the role was given.
        thinking: What the model thought before it replied.
        logprob: The mean log-probability of the reply's tokens, if the server gave it.
    """

    role: str = ""
    arguments: Mapping[str, Any] = {}
    thinking: str = ""
    logprob: float | None = None
