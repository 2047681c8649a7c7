"""The inputs that `solve` is given for a program with fields of its own."""

from collections.abc import Mapping

from metareason.data.fields import Fields, InputColumns
from metareason.data.nested import structured
from metareason.data.own import Columns
from metareason.data.rows import Row, loose_key
from metareason.runtime.errors import InputError


def read_inputs(fields: Fields, text: str | None, named: Mapping[str, str]) -> dict[str, object]:
    """The program's inputs, each read as its type, as if the command line were a row of a table.

    Args:
        fields: The program's fields.
        text: PROBLEM: a JSON object of inputs, the one input that is not `named`, or a text in place of them all.
        named: The values that `--input` gave.
    """
    known = {loose_key(name): name for name in fields.inputs}
    given: dict[str, object] = {}
    if isinstance(parsed := structured(text), dict) and parsed:
        matches = [loose_key(name) in known for name in parsed]
        # An object with other keys may be the value of a program's only input.
        if all(matches) or (any(matches) and not fields.only_input):
            given, text = parsed, None
    for name in [*given, *named]:
        if loose_key(name) not in known:
            raise InputError(f"The program has no input named {name!r}, only {', '.join(fields.inputs)}.")
    given = {known[loose_key(name)]: value for name, value in [*given.items(), *named.items()]}
    missing = [name for name in fields.required or list(fields.inputs)[:1] if name not in given]
    if text is not None and len(missing) == 1:
        given[missing.pop()] = text
    elif text is not None and not given and fields.takes_one_text:
        return {"problem": text}
    elif text is not None and not missing:
        raise InputError("--input gives every input that the program needs, so leave out PROBLEM.")
    if missing and (fields.required or not given):
        raise InputError(f"The program needs {', '.join(missing)}. Give each as --input {missing[0]}=VALUE.")
    row = Row.of("The inputs", 1, given.items())
    return InputColumns(row.where, [row], Columns(), fields, semicolons=False).read(row)
