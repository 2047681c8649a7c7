"""What a model needs. Signatures, programs and the adapter know no model: they ask its profile."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import dspy

# By the name of a reply's field. Left to itself, a very small model copies out the prompt or solves the whole problem.
SMALL_MODEL_OPENINGS = {"objective": "Find", "concepts": "Use", "sub_concepts": "First find", "alternatives": "To find"}


@dataclass(frozen=True)
class ModelProfile:
    """How a model is to be asked.

    Attributes:
        grammar: Whether a reply is held to its frame by a llama.cpp grammar, sent as the setting `grammar`.
        prefill: Whether the model goes on from a last message of the assistant, which we write for it.
        openings: The words that are written for it at the start of a field, under a grammar.
        structured_output: Whether the provider can hold a reply to a JSON schema.
    """

    grammar: bool = False
    prefill: bool = False
    openings: Mapping[str, str] = field(default_factory=dict)
    structured_output: bool = False


def profile_of(lm: dspy.BaseLM) -> ModelProfile:
    """The profile of any model, whether or not `metareason.lm` built it."""
    return getattr(lm, "profile", None) or ModelProfile()
