"""The baselines of the two papers."""

from metareason.programs.baselines.sampling import CoT, SelfConsistency

__all__ = ["CoT", "SelfConsistency"]
