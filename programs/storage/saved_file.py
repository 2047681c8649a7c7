"""The file that holds a saved program: its format, and reading and writing it whole or not at all."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metareason.runtime.errors import InputError
from metareason.runtime.files import read_limited, whole_file

# Version 2 added nearest examples, functions of methodologies, and what compiling found. Version 1 has none of them.
FORMAT_VERSION = 2
LARGEST_FILE = 200_000_000


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True)


class SavedField(_Entry):
    """What an optimizer may rewrite in one field of a signature. None is what DSPy derives from the field's name."""

    prefix: str | None = None
    desc: str | None = None


class SavedRole(_Entry):
    """What one predictor has learned. Fields go by name, where DSPy's own state goes by position."""

    instructions: str
    demonstrations: list[dict[str, Any]]
    fields: dict[str, SavedField]
    decisions: dict[str, Any] = {}


class SavedExamples(_Entry):
    """The training rows of which each of these `roles` is shown the nearest. An embedder is not saved."""

    roles: list[str] = Field(min_length=1)
    inputs: list[str]
    count: int = Field(ge=1)
    most_chars: int = Field(ge=1)
    needs_embedder: bool = False
    rows: list[dict[str, Any]]


class SavedOptimization(BaseModel):
    """The `optimization` of a loaded program: the figures that compiling found. As a string it is their summary."""

    model_config = ConfigDict(extra="allow")

    summary: str

    def __str__(self) -> str:
        return self.summary

    def saved(self) -> "SavedOptimization":
        return self


class SavedModule(_Entry):
    """What builds a module again. Tools are only named."""

    class_name: str = Field(validation_alias="class", serialization_alias="class")
    settings: dict[str, Any]
    tools: list[str] = []


class _Header(_Entry):
    format: Literal["metareason-program"]
    version: int = Field(ge=1, le=FORMAT_VERSION)
    written_by: str = ""


class SavedProgram(SavedModule, _Header):
    """A whole file. `parts` are our modules inside a user's own class, by their attribute."""

    parts: dict[str, SavedModule] = {}
    optimization: SavedOptimization | None = None
    roles: dict[str, SavedRole]
    examples: list[SavedExamples] = []
    trained_on: list[str] = []


def read_saved(path: str | Path) -> SavedProgram:
    """The content of a saved program. Raises `InputError`, naming the fault, if it is not whole."""
    content = read_limited(path, "saved program", LARGEST_FILE)
    if not content.strip():
        raise InputError(f"The saved program {path} is empty.")
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The saved program {path} is cut off, or is not JSON: {error}.") from None
    if not isinstance(data, dict) or data.get("format") != "metareason-program":
        raise InputError(f"{path} is not a program written by metareason.save or `metareason optimize`.")
    if isinstance(data.get("version"), int) and data["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {data['version']}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade metareason."
        )
    try:
        return SavedProgram.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise InputError(f"The saved program {path} is damaged at {place!r}: {fault['msg']}.") from None


def write_saved(saved: SavedProgram, path: str | Path) -> None:
    """Replace the file in one step, so that a crash or a full disk leaves the old one."""
    text = json.dumps(saved.model_dump(by_alias=True, exclude_defaults=True), indent=2, ensure_ascii=False)
    content = f"{text}\n".encode(errors="backslashreplace")  # Half a surrogate pair becomes its JSON escape.
    if len(content) > LARGEST_FILE:
        raise InputError(f"The program needs {len(content):,} bytes, over the limit of {LARGEST_FILE:,}.")
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"The program cannot be saved as {path}, which is not a file.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(target) as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"The program cannot be saved as {path}: {error.strerror}.") from None
