"""Start a Python that knows nothing of the host: not its environment, its folder, its modules or its descriptors."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from .paths import import_path

START_SECONDS = 120

# This folder is loaded as a package of its own, since without `site` an editable install cannot be found.
_BOOTSTRAP = """\
import importlib, json, sys, types
folder, path, module, arguments = json.loads(sys.argv.pop())
sys.path += path
sys.modules["_sandbox"] = types.ModuleType("_sandbox")
sys.modules["_sandbox"].__path__ = [folder]
importlib.import_module("_sandbox." + module).main(*arguments)
"""
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT")
_SINGLE_THREADED = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def launch(module: str, *arguments: object, stdin: Any, stdout: Any) -> subprocess.Popen[bytes]:
    """Call `main(*arguments)` of one of this folder's modules in a new process."""
    environment = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
    environment |= dict.fromkeys(_SINGLE_THREADED, "1") | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    # In a virtual environment on Windows, `sys.executable` is only a launcher of the real process.
    python = getattr(sys, "_base_executable", sys.executable) if sys.platform == "win32" else sys.executable
    call = json.dumps([str(Path(__file__).parent), import_path(), module, arguments])
    return subprocess.Popen(
        [python, "-S", "-P", "-Wignore", "-c", _BOOTSTRAP, call],  # -S keeps .pth files and sitecustomize out.
        stdin=stdin,
        stdout=stdout,
        env=environment,
        cwd=os.path.abspath(os.sep),
        start_new_session=True,  # No terminal, and so no Ctrl-C: the host decides what an interrupt ends.
    )
