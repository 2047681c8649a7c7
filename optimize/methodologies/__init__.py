"""The learner of methodologies: functions that reproduce training answers, verified on other problems."""

from metareason.optimize.methodologies.programs import can_learn_methodologies, learn_methodologies, methodologies_text

__all__ = ["can_learn_methodologies", "learn_methodologies", "methodologies_text"]
