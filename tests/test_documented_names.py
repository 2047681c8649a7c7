"""The names, commands, flags and routes that the README, the docs and the examples show, or once showed, exist."""

import inspect
import pkgutil
import re

import dspy
import pytest
from fastapi.testclient import TestClient

import metareason as mr
from metareason import cli
from metareason.programs.storage.catalog import PROGRAMS
from metareason.server import create_app
from support import ROOT
from support.everyone import answers_42

FILES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
SHOWN = "\n".join(file.read_text("utf-8") for file in FILES).replace("\\\n", "")

# What release 0.3.0 showed and the manual no longer does. When you cut a name from the manual, add it here.
EARLIER_NAMES = {
    "data": "BENCHMARKS fingerprint",
    "evaluate": "regrade",
    "metrics": "ChoiceTask Game24Task Task TextTask Vote check_arithmetic task_from_dict Grade.RIGHT Grade.WRONG "
    "Grade.NO_ANSWER Grade.UNGRADABLE Task.doubt Task.extract Task.grade Task.listing_hint Task.scores Task.violation",
    "metrics.checks.doubts": "weak_doubt",
    "metrics.steps": "check_algebra check_equations check_step",
    "optimize": "fitting.Aim pool.draw pool.read_pool pool.write_pool replay.Runs.of replay.plain_vote replay.replay",
    "programs.baselines": "CoT CoTHints FewShot GraphOfThoughts MCoT PartialSolution TreeOfThoughts Workflow ZeroShot",
    "programs.methodologies": "write_methodologies",
    "runtime.sandbox": "can_run_code",
}
EARLIER_FLAGS = {
    "batch": "--budget --json --limit --model --problem-column --program --set",
    "check": "--context-column --json --problem-column --solution-column --strict",
    "eval": "--answer-column --concurrency --context-column --data-dir --json --judge --metric --no-cache "
    "--problem-column --ray --seed --split --tools",
    "optimize": "--budget --concurrency --demos --dry-run --json --max-prompt-chars --mean-tokens --methodologies-out "
    "--metric --pool-out --reflection-model --seed --teacher --tools --validation",
    "report": "--against --json --shared --svg",
    "reproduce": "--benchmark --data-dir --json --limit --max-tokens --pilot --role-model --row --seed --set "
    "--temperature --yes",
    "serve": "--concurrency --host --json --name --no-cache --queue --request-seconds --request-tokens --role-model "
    "--tools",
    "solve": "--concurrency --max-tokens --model-option --no-cache --price --set --temperature --timeout",
    "sweep": "--budget --json --metric --seed --tools",
}
EARLIER_ARGUMENTS = {
    "Auto": "attempts review tools",
    "CoM": "faithful interpreter timeout without",
    "MDToC": "attempts backtracks c_max c_min c_s faithful preset sc_max sc_min strict tools",
    "compile": "budget concurrency demos dry_run held_out max_prompt_chars mean_tokens metric progress "
    "reflection_model roles seed teacher trials validation",
    "data.load": "answer_column context_columns data_dir passages problem_column split",
    "lm": "api_base api_key price thinking timeout",
    "load": "cls models tools",
    "metrics.ChoiceTask": "choices labels",
    "metrics.Game24Task": "numbers",
    "metrics.MathTask": "hints opening parts tolerance",
    "metrics.TextTask": "passages",
    "programs.baselines.FewShot": "examples shots",
    "programs.baselines.GraphOfThoughts": "keep rounds samples",
    "programs.baselines.TreeOfThoughts": "beam depth proposals ratings",
    "programs.baselines.Workflow": "faithful interpreter methodologies sequence timeout tools",
    "run": "budget concurrency data_name epochs judge metric progress ray",
    "runtime.run_python": "timeout tools",
    "server.create_app": "concurrency name queue request_seconds request_tokens",
}
EARLIER_PROGRAMS = "auto com cot cot-hints cot-sc few-shot got mcot mdtoc partial-solution tot workflow zero-shot"
EARLIER_ROUTES = [("GET", "/v1/models/metareason")]


def pairs(table):
    return {(key, word) for key, words in table.items() for word in words.split()}


def test_python_names():
    names = set(re.findall(r"\b(?:mr|metareason)\.(\w+(?:\.\w+)*)", SHOWN))
    for module, imported in re.findall(r"(?m)^from metareason\.(\S+) import (.+)", SHOWN):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    assert {"Auto", "data.load"} <= names
    for name in names | {f"{module}.{name}" for module, name in pairs(EARLIER_NAMES)}:
        pkgutil.resolve_name(f"metareason.{name}")  # It raises if there is no such name.


def test_arguments():
    """Today's are in calls that other tests run."""
    for name, argument in pairs(EARLIER_ARGUMENTS):
        function = pkgutil.resolve_name(f"metareason.{name}")
        is_module = inspect.isclass(function) and issubclass(function, dspy.Module)
        assert argument in inspect.signature(function.__init__ if is_module else function).parameters, name


def test_commands_and_flags(capsys):
    shown = pairs(EARLIER_FLAGS)
    for command, rest in re.findall(r"(?m)^(?:uv run )?metareason (\w+) (.*--.*)", SHOWN):
        shown |= {(command, flag) for flag in re.findall(r"--[a-z-]+", rest)}
    assert ("sweep", "--over") in shown
    existing = set()
    for command in {command for command, _ in shown}:
        with pytest.raises(SystemExit):
            cli.run([command, "--help"])
        existing |= {(command, flag) for flag in re.findall(r"(?m)^  (--[a-z-]+)", capsys.readouterr().out)}
    assert shown - existing == set()
    in_sentences = set(re.findall(r"`(--[a-z-]+)", SHOWN))
    assert in_sentences - {flag for _, flag in existing} == set()


def test_programs():
    assert set(EARLIER_PROGRAMS.split()) <= set(PROGRAMS)


def test_routes():
    routes = re.findall(r"`(GET|POST) (/[\w/.]+)`", SHOWN.replace("programs/NAME", "programs/metareason"))
    assert ("GET", "/health") in routes
    with dspy.context(lm=answers_42()):
        client = TestClient(create_app(mr.Auto(), api_key="key"), headers={"Authorization": "Bearer key"})
    for method, path in routes + EARLIER_ROUTES:
        assert client.request(method, path).status_code == {"GET": 200, "POST": 400}[method], path
