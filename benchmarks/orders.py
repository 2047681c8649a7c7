"""Short documents about orders, written by seeded code so that the right extraction is known."""

import random
from datetime import date, timedelta

import dspy
from pydantic import BaseModel, Field

NAMES = ("Ana Ruiz", "Tom Becker", "Mei Lin", "Omar Haddad", "Ivy Clarke", "Raj Patel", "Lena Novak", "Sam O'Neil")
GOODS = ("lamps", "chairs", "mugs", "cables", "notebooks", "towels")
OPENINGS = (
    "Order {number} for {customer}.",
    "Hi, this is {customer}, writing to {clerk} about order {number}.",
    "Ref {number}. Taken by {clerk}. Bill to: {customer}.",
    "Dear {customer}, thank you for order {number}.",
)
DATES = ("%Y-%m-%d", "%d %B %Y", "%B %d, %Y")
DELIVERIES = ("Delivery on {due}.", "Placed {placed}, arriving {due}.", "Delivery was moved from {placed} to {due}.")
PAYMENTS = {
    True: ("Paid by card.", "Payment received.", "Nothing is owed."),
    False: ("Payment is due on delivery.", "Not yet paid.", "The card was declined."),
}


class Order(BaseModel):
    number: str = Field(pattern=r"^[A-Z]-\d{4}$")
    customer: str
    quantity: int
    total: float = Field(description="in dollars, after any shipping or discount")
    delivery: date
    paid: bool


class ReadOrder(dspy.Signature):
    """Extract the order from the document."""

    document: str = dspy.InputField()
    order: Order = dspy.OutputField()


def write_orders(split: str, count: int) -> list[dspy.Example]:
    """Each split has its own seed."""
    draw = random.Random(split)
    return [_example(f"orders/{split}/{index}", draw) for index in range(count)]


def _example(name: str, draw: random.Random) -> dspy.Example:
    customer, clerk = draw.sample(NAMES, 2)
    number = f"{draw.choice('ABKRT')}-{draw.randint(1000, 9999)}"
    quantity, price, extra = draw.randint(2, 12), draw.randint(6, 90) / 2, draw.randint(2, 5)
    goods, cost = f"{quantity} {draw.choice(GOODS)}", quantity * price
    charge, total = draw.choice(
        [
            (f"{goods}, total ${cost:.2f}.", cost),
            (f"{goods}: {quantity} x ${price:.2f} = ${cost:.2f}.", cost),
            (f"{goods} at ${price:.2f} each.", cost),
            (f"{goods} at ${price:.2f} each, plus ${extra} shipping.", cost + extra),
            (f"{goods} for ${cost:.2f}, less a ${extra} voucher.", cost - extra),
        ]
    )
    placed = date(2025, 1, 1) + timedelta(draw.randrange(340))
    due, form, paid = placed + timedelta(draw.randint(2, 20)), draw.choice(DATES), draw.random() < 0.5
    details = [
        charge,
        draw.choice(DELIVERIES).format(placed=placed.strftime(form), due=due.strftime(form)),
        draw.choice(PAYMENTS[paid]),
    ]
    draw.shuffle(details)
    document = " ".join([draw.choice(OPENINGS).format(number=number, customer=customer, clerk=clerk), *details])
    order = Order(number=number, customer=customer, quantity=quantity, total=total, delivery=due, paid=paid)
    return dspy.Example(id=name, document=document, order=order).with_inputs("document")
