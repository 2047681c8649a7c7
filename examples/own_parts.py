"""A program, a tool and a metric of your own, for --program, --tools and --metric. See docs/extend.md."""

import dspy

from metareason.programs.baselines import SelfConsistency

__all__ = ["price"]  # What --tools takes from this file.


class Restated(dspy.Module):
    """Restates the problem, then votes on solutions to both wordings."""

    def __init__(self, samples: int = 3) -> None:
        super().__init__()
        self.restate = dspy.Predict("problem -> restated")
        self.solve = SelfConsistency(samples)

    def forward(self, problem: str) -> dspy.Prediction:
        restated = self.restate(problem=problem).restated
        return self.solve(problem=f"{problem}\n\nIn other words: {restated}")


def price(item: str) -> float:
    """What an item costs, in dollars."""
    return {"pen": 3, "book": 12}[item]


def within_a_tenth(gold: dspy.Example, pred: dspy.Prediction, trace: object = None) -> bool:
    """Whether the answer is within 10% of the gold answer."""
    try:
        return abs(float(pred.answer) - float(gold.answer)) <= abs(float(gold.answer)) / 10
    except ValueError:
        return pred.answer == gold.answer
