"""Load the program that tune_and_save.py wrote, and answer several questions at once."""

import asyncio

import dspy

import metareason as mr

dspy.configure(lm=mr.lm("local"))
program = mr.load("tuned.json", budget_tokens=20_000)  # Once, at start-up. Any thread or task may then call it.


async def answer(problem):
    result = await program.acall(problem=problem)
    print(problem, result.answer or f"No answer: {result.stopped}")


async def main():
    await asyncio.gather(answer("What is 6 * 7?"), answer("What is half of 84?"))


asyncio.run(main())
