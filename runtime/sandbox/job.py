"""Windows job objects. They limit memory and processes, but hide neither files nor the network."""

import ctypes
import functools
import struct
import sys

if sys.platform == "win32":
    from ctypes.wintypes import HANDLE

    _ACTIVE_PROCESSES, _PROCESS_MEMORY, _KILL_ON_CLOSE = 0x8, 0x100, 0x2000
    _EXTENDED_LIMITS = 9
    _SET_QUOTA_AND_TERMINATE = 0x101

    @functools.cache
    def _kernel() -> ctypes.WinDLL:
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = kernel.GetCurrentProcess.restype = HANDLE
        return kernel

    def _checked(result: int) -> int:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result

    def _create(flags: int, memory: int = 0) -> HANDLE:
        job = HANDLE(_checked(_kernel().CreateJobObjectW(None, None)))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION: basic limits, I/O counters, then memory limits.
        limits = struct.pack("qqINNINII6Q4N", 0, 0, flags, 0, 0, 1, 0, 0, 0, *[0] * 6, memory, 0, 0, 0)
        _checked(_kernel().SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits)))
        return job

    @functools.cache
    def _lifetime() -> HANDLE:
        return _create(_KILL_ON_CLOSE)

    def restrict(memory_mb: int) -> None:
        """Limit the calling process's memory, and forbid it children."""
        job = _create(_ACTIVE_PROCESSES | _PROCESS_MEMORY, memory_mb << 20)
        _checked(_kernel().AssignProcessToJobObject(job, HANDLE(_kernel().GetCurrentProcess())))

    def end_with_this_process(pid: int) -> None:
        """Have the system end process `pid` when the calling one ends, however that happens."""
        process = HANDLE(_checked(_kernel().OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid)))
        try:
            _checked(_kernel().AssignProcessToJobObject(_lifetime(), process))
        finally:
            _kernel().CloseHandle(process)
