"""`dspy.Predict` and `dspy.ChainOfThought` in a saved file, which builds them again from their signature."""

from contextlib import suppress
from typing import Any

import dspy

from metareason.programs.core.examples import ExamplePredict
from metareason.programs.core.interface import Interface
from metareason.programs.storage.saved_file import SavedModule
from metareason.runtime.errors import InputError

STOCK_CLASSES: dict[str, type[dspy.Module]] = {"dspy.Predict": dspy.Predict, "dspy.ChainOfThought": dspy.ChainOfThought}


def describe_stock(program: dspy.Module) -> SavedModule | None:
    """What builds the program again. None if it is of another class, or has more than JSON Schema can hold."""
    if type(program) in (dspy.Predict, ExamplePredict):
        name, predictor, signature = "dspy.Predict", program, program.signature
    elif type(program) is dspy.ChainOfThought:
        name, predictor, signature = (
            "dspy.ChainOfThought",
            program.predict,
            program.predict.signature.delete("reasoning"),
        )
    else:
        return None
    with suppress(InputError):
        saved = SavedModule(class_name=name, settings={"signature": Interface(signature).stored})
        (rebuilt,) = STOCK_CLASSES[name](**stock_arguments(saved)).predictors()
        if not predictor.config and _described(rebuilt) == _described(predictor):
            return saved
    return None


def stock_arguments(saved: SavedModule) -> dict[str, Any]:
    """The constructor's arguments. Raises `InputError` if the signature had validators."""
    stored = saved.settings.get("signature")
    if not isinstance(stored, dict):  # DSPy imports the modules that the text of a signature names.
        raise InputError("Its signature must be a JSON schema, as metareason.save writes it.")
    interface = Interface(stored)
    interface.check_validators()
    return {"signature": interface.signature}


def _described(predictor: dspy.Predict) -> str:
    """What a model is told of the fields."""
    return dspy.ChatAdapter().format_system_message(predictor.signature)
