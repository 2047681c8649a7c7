"""Give Chain of Methodologies a methodology of your own, whose programs call your function."""

from pathlib import Path

import dspy

import metareason as mr

Path("shop.md").write_text("""
## Pricing
When: the price of an item is needed.
What: Write a Python program that calls price("item") for each item, and prints the total.
Tools: python, price

## Conclusion
When: the total is known.
What: Give the total.
""")


def price(item: str) -> int:
    """The price in dollars of one "pen" or one "book"."""
    # The model's program runs in the sandbox, but this runs here, with arguments that the model chose.
    return {"pen": 3, "book": 12}[item]


dspy.configure(lm=mr.lm("local"))
result = mr.CoM(methodologies="shop.md", tools=[price], k=3)(problem="What do 2 pens and 3 books cost?")
print(result.solution)
