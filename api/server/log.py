"""The server's log, whose lines name the request that they are about."""

import logging
import re
import uuid
from contextvars import ContextVar

request_id: ContextVar[str] = ContextVar("request_id", default="")
logger = logging.getLogger("metareason.server")


def choose_id(given: str) -> str:
    """The id that a client or proxy gave, if it is fit for a log and a header, or else a new one."""
    return given if re.fullmatch(r"[\w.:=-]{1,128}", given, re.ASCII) else f"req_{uuid.uuid4().hex}"


def _name_the_request(record: logging.LogRecord) -> bool:
    if name := request_id.get():
        record.msg, record.request_id = f"[{name}] {record.msg}", name
    return True


logger.addFilter(_name_the_request)
