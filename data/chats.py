"""A problem that is given as the messages of a chat."""

from typing import Any

from metareason.data.cells import cell_text, value_text
from metareason.data.nested import structured
from metareason.data.rows import Row, key
from metareason.runtime.errors import InputError

_USER_ROLES = ("user", "human")
_SYSTEM_ROLES = ("system", "developer")


def problem_text(row: Row, column: str, *, any_type: bool = False) -> str:
    """The text of a problem's cell. A chat ends at its last user turn, since what follows would give the answer away.

    Turns are marked with their roles only if there is more than one besides the system's.
    """
    messages = structured(row.cells.get(column))
    if not isinstance(messages, list) or not messages or not all(map(_role, messages)):
        return cell_text(row, column, any_type=any_type)
    place = f"{row.where}: {column!r}"
    asked = [number for number, message in enumerate(messages, 1) if _role(message) in _USER_ROLES]
    if not asked:
        raise InputError(f"{place} is a chat with no message from the user.")
    turns = [(_role(message), _content(message, place)) for message in messages[: asked[-1]]]
    if not turns[-1][1]:
        return ""
    is_dialogue = sum(role not in _SYSTEM_ROLES for role, _ in turns) > 1
    return "\n\n".join(f"{role.capitalize()}: {text}" if is_dialogue else text for role, text in turns if text)


def _role(message: Any) -> str:
    return key(message.get("role") or message.get("from") or "") if isinstance(message, dict) else ""


def _content(message: dict[str, Any], place: str) -> str:
    content = message.get("content", message.get("value"))
    parts = content if isinstance(content, list) else [content]
    if any(isinstance(part, dict) and part.get("text") is None for part in parts):
        raise InputError(f"{place} has a message with a part that is not text, such as an image.")
    return "\n".join(value_text(part["text"] if isinstance(part, dict) else part, place) for part in parts)
