"""Every name of Ray's that is not public. A new release of Ray can break this file, and no other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    """Have a new Ray instance listen on loopback only, and contact nothing else.

    Ray starts its dashboard's process even with the dashboard and usage statistics off, and that process asks the
    metadata services of three clouds where it runs. No option prevents this, so the process is left out.
    """
    with (
        patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield
