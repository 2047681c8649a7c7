"""The macOS sandbox: everything is denied but reading the given paths."""

import ctypes
import json
from collections.abc import Iterable


def restrict(readable: Iterable[str]) -> None:
    """Restrict the calling process. Raises OSError where the system refuses."""
    paths = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in readable)
    profile = f"""(version 1)
        (deny default)
        (allow file-read-metadata)
        (allow file-read* file-map-executable {paths})
        (allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os") (sysctl-name "kern.version"))"""
    reason = ctypes.c_char_p()
    system = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    if system.sandbox_init(profile.encode(), ctypes.c_uint64(0), ctypes.byref(reason)):
        raise OSError(f"sandbox_init failed: {reason.value!r}")
