"""The package as a user gets it: from a wheel or a git address, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

import metareason
from support import ROOT
from support.scripted import chat_server

FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["package-dir"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize("name", metareason.__all__)
def test_every_public_name_loads(name):
    assert callable(getattr(metareason, name))


@pytest.mark.skipif(not (shutil.which("uv") and shutil.which("git")), reason="needs uv and git")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_is_whole_and_solves(tmp_path, source):
    clone, site = tmp_path / "clone", tmp_path / "site"
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, clone)
    expected = {f"{name.replace('.', '/')}/{file}" for name in FOLDERS for file in files(clone / FOLDERS[name])}
    if source == "wheel":
        run("uv", "build", "--wheel", "--python", sys.executable, cwd=clone)
        [package] = (clone / "dist").glob("*.whl")
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email= -c commit.gpgsign=false commit -m all"):
            run("git", *step.split(), cwd=clone)
        package = f"git+{clone.as_uri()}"
    # Its dependencies are those of this environment, which it comes before on the path.
    run("uv", "pip", "install", "--no-deps", "--python", sys.executable, "--target", site, package, cwd=tmp_path)
    assert {f"metareason/{file}" for file in files(site / "metareason")} == expected >= {"metareason/py.typed"}

    (tmp_path / "metrics.py").write_text("raise ImportError('a module of the user was imported')")
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), str(tmp_path)])}}
    assert run(sys.executable, "-c", "import metareason; print(metareason.__file__)", **outside).startswith(str(site))
    with chat_server("The answer is: 42") as server:
        options = "--program", "com", "--set", "k=1", "--model", "m", "--api-base", server.url, "--json", "--no-cache"
        said = run(shutil.which("metareason", path=site / "bin"), "solve", "What is 6 * 7?", *options, **outside)
    assert json.loads(said)["answer"] == "42"
