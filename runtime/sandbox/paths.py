"""Which files belong to Python. `sys.path` and `sys.prefix` cannot say: they often name a user's project or home."""

import functools
import importlib.util
import os
import site
import sys
import sysconfig
from pathlib import Path

# Named, since `pip install --target` and PYTHONPATH can put them outside any site-packages folder.
_PACKAGES = ("sympy", "mpmath", "numpy", "math_verify", "latex2sympy2_extended", "antlr4")
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/System/Library", "/dev/urandom")


def _site_packages() -> list[Path]:
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return [folder for folder in map(Path, folders) if folder.name in ("site-packages", "dist-packages")]


def _package_files() -> list[Path]:
    specs = map(importlib.util.find_spec, _PACKAGES)
    return [Path(spec.origin).absolute() for spec in specs if spec and spec.origin]


def import_path() -> list[str]:
    """Where a worker finds packages: the places that this process found them, in the same order."""
    wanted = {*_site_packages(), *(file.parent.parent for file in _package_files())}
    searched = [Path(entry).absolute() for entry in sys.path]
    return [str(folder) for folder in dict.fromkeys([*searched, *sorted(wanted)]) if folder in wanted]


@functools.cache
def python_files() -> list[str]:
    """The standard library, installed packages and shared libraries, as real paths."""
    paths = [Path(sysconfig.get_path("stdlib")), *_site_packages(), *map(Path, _SYSTEM)]
    paths.append(Path(sysconfig.get_path("platstdlib", vars={"platbase": sys.base_exec_prefix})))
    for file in _package_files():
        paths += [file.parent, file.resolve().parent, file.parent.with_name(file.parent.name + ".libs")]
    # Conda and relocatable builds keep libffi, libmpdec and the like here.
    paths += [file for pattern in ("*.so*", "*.dylib") for file in Path(sys.base_prefix, "lib").glob(pattern)]
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})
