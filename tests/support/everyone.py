"""A script that lets every role of every program reach the answer 42."""

from support.scripted import scripted

WORKING = "6 * 7 = 42\nThe answer is: 42"
REPLIES = {
    "planner": "Objective: the product\nConcepts:\n1. Multiply.\n2. Add seven six times.",
    "sub_planner": "Sub concepts:\n1. Work it out in one step.",
    "generator": "Calculation: 6 * 7 = 42\nFinished: yes",
    "evaluator": "Correct: yes",
    "fixer": "Calculation: 6 * 7 = 42",
    "reviewer": "Answer: 42",
    "selector": "Reason: It comes next.\nMethodology: Conclusion, or else Analysis",
    "coding": "```python\nprint(6 * 7)\n```",
    "proposer": "1. 6 * 7 = 42",
    "rater": "Rating: likely",
    "scorer": "Score: 4",
    "default": WORKING,
}


def answers_42(**scripts):
    """A model that answers 42 in every role, except as `scripts` say."""
    return scripted(**REPLIES | scripts)
