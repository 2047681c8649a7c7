"""A new program from the four modules: plan, make one verified calculation, work each concept, and vote."""

import dspy

import metareason as mr
from metareason.runtime.errors import BranchError


class PlanThenWork(dspy.Module):
    def __init__(self):
        super().__init__()
        self.tree = mr.ConceptTree(c_min=2, c_max=2)
        self.calculation = mr.VerifiedCalculation()
        self.loop = mr.MethodologyLoop(k=3)
        self.review = mr.MajorityReview()

    def forward(self, problem, task=None):
        answers = []
        for concept in self.tree(problem=problem, task=task).concepts or [""]:
            try:
                first = self.calculation(problem=problem, task=task, plan=concept).calculation
            except BranchError:  # No calculation passed its check, so this concept casts no vote.
                continue
            answers.append(self.loop(problem=problem, task=task, plan=f"{concept} Start from: {first}").answer)
        return self.review(answers=answers, problem=problem, task=task)


dspy.configure(lm=mr.lm("local"))
mr.save(PlanThenWork(), "composed.json")
program = mr.load("composed.json", cls=PlanThenWork)  # The file holds no code, so you supply the class.
print(program(problem="A crate holds 6 rows of 7 bottles. How many bottles is that?").votes)
