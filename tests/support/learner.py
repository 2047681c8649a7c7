"""Problems, and scripted models that solve the hard ones only once a role's prompt has changed."""

import re

import dspy

import metareason as mr
from support.scripted import scripted

TIP = "Mind the gap."
OPTIMIZERS = {"auto": 4, "bootstrap": 4, "random-search": 1, "mipro": 3, "gepa": 2, "simba": 1}  # With their trials.


def problems(count=24):
    """Every second one is hard. Answers have five digits, so that a prompt can be searched for them."""
    return [
        dspy.Example(
            problem=f"Case {n} is {'hard' if n % 2 else 'easy'}: what is 70000 + {n}?", answer=str(70000 + n)
        ).with_inputs("problem")
        for n in range(100, 100 + count)
    ]


def number(prompt):
    """Which problem is being solved: the last one in the prompt."""
    return int(re.findall(r"Case (\d+) is", prompt)[-1])


def taught(call):
    return TIP in call.prompt or len(call.messages) > 1


def working(n, right=True):
    term = n if right else 1
    return f"We add the two numbers: 70000 + {term} = {70000 + term}\nThe answer is: {70000 + term}"


def solver(call):
    n = number(call.last)
    return working(n, n % 2 == 0 or taught(call))


def reflector(call):
    """Gives the tip in the form that GEPA, MIPROv2 or SIMBA asks for."""
    if names := re.search(r"(?s)<module_names>(.*?)</module_names>", call.last):
        advice = ", ".join(f'{name}: "{TIP}"' for name in re.findall(r'"[^"]+"', names[1]))
        return f"<discussion>It slipped.</discussion><module_advice>{{{advice}}}</module_advice>"
    return f"Work with care. {TIP}"


def learner(**scripts):
    """Its solver needs a changed prompt for hard problems, and it reflects well."""
    return scripted(**{"default": solver, "reflector": reflector, "other": reflector, **scripts})


def tune(program, optimizer, lm, examples=None, **options):
    """A small search."""
    small = {"held_out": 12, "validation": 2, "demos": 1, "concurrency": 1, "progress": False, "seed": 0}
    with dspy.context(lm=lm):
        return mr.compile(
            program, examples or problems(20), optimizer, **{"trials": OPTIMIZERS.get(optimizer), **small, **options}
        )
