"""Whether model-written code may run on this machine, and under what confinement."""

import functools
import logging
import os
import subprocess
import threading
from collections.abc import Sequence

from .confine import is_complete
from .launch import launch

logger = logging.getLogger(__name__)

NOTICE = "Model-written code is not run: this system cannot confine it. Set METAREASON_UNCONFINED=1 to run it anyway."
_first_notice = threading.Lock()  # Taken once and never released.


@functools.cache
def probe() -> tuple[str, ...]:
    """The layers of confinement that work on this machine."""
    try:
        with launch("probe", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            return tuple(process.communicate()[0].decode().split())
    except OSError as error:
        logger.debug("The probe for confinement did not start: %s", error)
        return ()


def describe(layers: Sequence[str]) -> str:
    names = "+".join(layers)
    if is_complete(layers):
        return names
    return f"unconfined ({names} only)" if names else "unconfined"


def unconfined_allowed() -> bool:
    return os.environ.get("METAREASON_UNCONFINED") == "1"


def confinement() -> str:
    """What confines programs here, such as `rlimits+landlock+seccomp`. If too little does, `unconfined ...`."""
    return describe(probe())


def can_run_code() -> bool:
    """Whether programs can be confined, or the user has chosen to do without. If not, say how, once."""
    if unconfined_allowed() or is_complete(probe()):
        return True
    if _first_notice.acquire(blocking=False):
        logger.warning(NOTICE)
    return False
