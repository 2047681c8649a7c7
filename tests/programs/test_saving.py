import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dspy
import pydantic
import pytest

import metareason as mr
from metareason import cli
from metareason.metrics import accuracy
from metareason.programs.core.role import roles
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.scope import within
from support import ROOT
from support.everyone import WORKING, answers_42
from support.scripted import chat_server, scripted

PROBLEM = "What is 6 * 7?"
AWKWARD = '\nMind "these":\n    - \\frac{1}{2} × 日本\n    - {braces}'


def tune(program):
    """Do what an optimizer does: rewrite the instructions, a field's description and the demonstrations."""
    for number, predictor in enumerate(program.predictors()):
        signature = predictor.signature
        last = list(signature.output_fields)[-1]
        signature = signature.with_updated_fields(last, desc=f"description {number}")
        predictor.signature = signature.with_instructions(f"{AWKWARD}\n{signature.instructions}\nRule {number}.")
        samples = {str: f"\\times {number}", bool: True, int: 2, list[str]: ["a", "b"]}
        fields = signature.fields.items()
        predictor.demos = [dspy.Example({k: samples[v.annotation] for k, v in fields if v.annotation in samples})]
    return program


def prompts(program, adapter=None):
    lm = answers_42()
    with dspy.context(lm=lm, adapter=adapter), within(in_order=True):
        program(problem=PROBLEM)
    assert lm.engine.calls
    return [[call.system, *call.messages] for call in lm.engine.calls]


def state(program):
    return [(role.name, role.signature.instructions, [dict(demo) for demo in role.demos]) for role in roles(program)]


def rate(currency):
    """The price of a euro."""
    return 160


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.json"


def edit(path, change):
    data = json.loads(path.read_text("utf-8"))
    change(data)
    path.write_text(json.dumps(data))


class Mine(dspy.Module):
    def __init__(self, inner=None):
        super().__init__()
        self.restate = dspy.Predict("problem -> restated")
        self.inner = inner or mr.MDToC()

    def forward(self, problem):
        return self.inner(problem=problem)


@pytest.mark.parametrize(
    "kind", [*PROGRAMS.values(), mr.ConceptTree, mr.VerifiedCalculation, mr.MajorityReview, mr.MethodologyLoop]
)
def test_every_class_comes_back_whole(kind, path, tmp_path):
    program = tune(kind(budget_calls=90))
    mr.save(program, path)
    loaded = mr.load(path)
    assert (type(loaded), loaded.settings, state(loaded)) == (kind, program.settings, state(program))
    mr.save(loaded, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("adapter", [None, dspy.ChatAdapter(use_json_adapter_fallback=False)])
def test_prompts_are_identical_under_any_adapter(adapter, path):
    program = tune(mr.MDToC(faithful=True, t=2))
    mr.save(program, path)
    assert prompts(mr.load(path), adapter) == prompts(program, adapter) != prompts(mr.MDToC(faithful=True), adapter)


def test_a_new_process_sends_identical_prompts(tmp_path):
    programs = {str(tmp_path / f"{name}.json"): tune(PROGRAMS[name]()) for name in ("auto", "mdtoc", "com")}
    for file, program in programs.items():
        mr.save(program, file)
    script = """
import json, sys, dspy, metareason
from metareason.runtime.scope import within
from support.everyone import answers_42
for file in sys.argv[2:]:
    lm = answers_42()
    with dspy.context(lm=lm), within(in_order=True):
        metareason.load(file)(problem=sys.argv[1])
    print(json.dumps([[call.system, *call.messages] for call in lm.engine.calls]))
"""
    command = [sys.executable, "-c", script, PROBLEM, *programs]
    printed = subprocess.run(command, cwd=ROOT / "tests", stdout=subprocess.PIPE, check=True).stdout
    assert [json.loads(line) for line in printed.splitlines()] == [prompts(each) for each in programs.values()]


def test_the_file_holds_no_model_key_or_address(path):
    lm = mr.lm("secret-model", api_base="http://127.0.0.1:1/secret-path", api_key="secret-key")
    program = mr.MDToC(models={"planner": lm})
    program.set_lm(lm)
    program.solver.demos = [dspy.Example(problem="p", working="w", answer="1", lm=lm, note="secret-note")]
    mr.save(program, path)
    assert "secret" not in path.read_text()


def test_models_are_given_by_role(path):
    mr.save(mr.MDToC(), path)
    planner = answers_42()
    with dspy.context(lm=answers_42()):
        mr.load(path, models={"planner": planner})(problem=PROBLEM)
    assert {call.role for call in planner.engine.calls} == {"planner"}
    with pytest.raises(mr.InputError, match="no role 'planer'"):
        mr.load(path, models={"planer": planner})


def test_the_training_problems_are_remembered(path):
    program = mr.CoM()
    program.trained_on = ["b2", "a1"]
    mr.save(program, path)
    assert mr.load(path).trained_on == mr.load(path, k=3).trained_on == ["b2", "a1"]


def test_so_are_those_of_a_tuned_part(path):
    outer = dspy.Module()
    outer.inner = mr.Auto()
    outer.inner.trained_on = ["0123456789ab"]
    mr.save(outer, path)
    assert json.loads(path.read_bytes())["trained_on"] == ["0123456789ab"]


def test_methodologies_outlive_their_file(path, tmp_path):
    file = tmp_path / "mine.md"
    file.write_text("## Guess\nWhen: first.\nWhat: Guess.\n\n## Conclusion\nWhen: last.\nWhat: Answer.\n")
    program = mr.CoM(file)
    mr.save(program, path)
    file.unlink()
    assert mr.load(path).methodologies() == program.methodologies()
    assert "mine.md" not in path.read_text()


def test_tools_are_supplied_by_the_caller(path):
    mr.save(mr.CoM(tools=[rate]), path)
    with pytest.raises(mr.InputError, match="tool 'rate' is missing"):
        mr.load(path)
    assert mr.load(path, tools=[rate]).tools == mr.load(path, tools={"rate": rate}).tools == {"rate": rate}


def test_a_setting_can_be_replaced_without_losing_what_was_learned(path):
    program = tune(mr.MDToC(t=2))
    mr.save(program, path)
    changed = mr.load(path, t="5")
    assert (changed.t, state(changed)) == (5, state(program))
    assert mr.load(path, preset="math").settings == mr.MDToC(preset="math").settings
    with pytest.raises(mr.InputError, match="no setting 'tt'"):
        mr.load(path, tt=1)


def test_an_ablation_leaves_the_tuned_selector(path):
    mr.save(tune(mr.CoM()), path)
    ablated = mr.load(path, without="Coding")
    assert "Coding:" not in ablated.selector.signature.instructions
    assert "Rule 0." in ablated.selector.signature.instructions
    mr.save(ablated, path)
    assert "Coding" in [each.name for each in mr.load(path, without="").methodologies()]


def test_threads_and_tasks_each_get_their_own_answer(path):
    mr.save(tune(PROGRAMS["cot-sc"](samples=2)), path)
    program = mr.load(path)
    lm = scripted(default=lambda call: f"The answer is: {call.last.split('#')[1]}")

    def ask(number):
        with dspy.context(lm=lm):
            return program(problem=f"Say #{number}#.")

    async def ask_all():
        with dspy.context(lm=lm):
            return await asyncio.gather(*(program.acall(problem=f"Say #{number}#.") for number in range(16)))

    with ThreadPoolExecutor(16) as pool:
        for results in (pool.map(ask, range(16)), asyncio.run(ask_all())):
            assert [(each.answer, each.usage.calls) for each in results] == [(str(number), 2) for number in range(16)]


def test_a_loaded_program_can_be_optimized_nested_and_saved_again(path):
    def bootstrap(program, problem):
        examples = [dspy.Example(problem=problem, answer="42").with_inputs("problem")]
        with dspy.context(lm=answers_42()):
            return dspy.BootstrapFewShot(metric=accuracy, max_labeled_demos=0).compile(program, trainset=examples)

    mr.save(bootstrap(mr.MDToC(t=2), "First: 6 * 7?"), path)
    again = bootstrap(mr.load(path), "Second: 7 * 6?")
    assert again.solver.demos[0].problem.startswith("Second")
    mr.save(Mine(again), path)
    loaded = mr.load(path, cls=Mine)
    assert (loaded.inner.t, prompts(loaded)) == (2, prompts(again))
    assert len(loaded.predictors()) == len(Mine().predictors())


def test_a_module_passed_to_the_constructor_is_left_alone(path):
    mr.save(tune(Mine()), path)
    inner = mr.MDToC()
    assert state(mr.load(path, cls=Mine, inner=inner)) != state(inner) == state(mr.MDToC())


def test_an_own_class_must_be_supplied_and_must_fit(path):
    mr.save(Mine(mr.CoM()), path)
    with pytest.raises(mr.InputError, match="your own class 'Mine'"):
        mr.load(path)
    with pytest.raises(mr.InputError, match="no part 'inner' of the class 'com'"):
        mr.load(path, cls=Mine)


def test_typed_demonstrations_keep_their_type(path):
    class Point(pydantic.BaseModel):
        x: int

    class Locate(dspy.Signature):
        problem: str = dspy.InputField()
        point: Point = dspy.OutputField()

    program = dspy.Predict(Locate)
    program.demos = [dspy.Example(problem="Where?", point=Point(x=1))]
    mr.save(program, path)
    assert mr.load(path, cls=dspy.Predict, signature=Locate).demos[0].point == Point(x=1)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda data: data["roles"].pop("selector"), "role 'selector' of CoM is missing"),
        (lambda data: data["roles"].update(poet=data["roles"]["selector"]), "role 'poet'"),
        (lambda data: data["roles"]["selector"].pop("instructions"), "roles.selector.instructions"),
        (lambda data: data["roles"]["selector"]["fields"].update(mood={"prefix": "", "desc": ""}), "field 'mood'"),
        (lambda data: data["roles"]["selector"].update(decisions={"reason": 1}), "role 'selector'"),
        (lambda data: data.update(version=3, novelty=1), "newer format version 3"),
        (lambda data: data.update(version=0), "version"),
        (lambda data: data.update({"class": "os.system"}), "no program 'os.system'"),
        (lambda data: data["settings"].update(k=0), "setting k"),
        (lambda data: data["settings"].update(self=0), "no setting 'self'"),
        (lambda data: data["settings"].update(methodologies="other.md"), "may name no other file"),
        (lambda data: data.pop("format"), "not a program"),
    ],
)
def test_a_fault_is_named(change, named, path):
    mr.save(mr.CoM(), path)
    edit(path, change)
    with pytest.raises(mr.InputError, match=named) as raised:
        mr.load(path)
    assert str(path) in str(raised.value)


def test_an_unreadable_file_is_named(path):
    with pytest.raises(mr.InputError, match="No such file"):
        mr.load(path)
    mr.save(mr.CoM(), path)
    whole = path.read_bytes()
    for content, named in [(whole[:-9], "cut off"), (b"", "empty"), (b"\x80\x04K", "not JSON"), (b"[" * 10**6, "JSON")]:
        path.write_bytes(content)
        with pytest.raises(mr.InputError, match=named):
            mr.load(path)
    os.truncate(path, 200_000_001)
    with pytest.raises(mr.InputError, match="over the limit"):
        mr.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_is_the_same(encoding, path):
    program = tune(mr.CoM())
    mr.save(program, path)
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert state(mr.load(path)) == state(program)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    mr.save(mr.CoM(), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(mr.InputError, match="No space left"):
        mr.save(mr.MDToC(), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_the_command_line_takes_a_file_and_settings(path, capsys):
    mr.save(tune(PROGRAMS["cot-sc"](samples=2)), path)
    with chat_server(WORKING) as server:
        model = ["--model", "m", "--api-base", server.url, "--no-cache"]
        assert cli.run(["solve", PROBLEM, "--program", str(path), "--set", "samples=3", "--json", *model]) == 0
    assert json.loads(capsys.readouterr().out)["votes"] == {"42": 3}
    assert "Rule 0." in json.dumps(server.requests[0])


@pytest.mark.parametrize("command", ["eval", "optimize"])
def test_the_other_commands_take_a_file(command, path, tmp_path):
    mr.save(tune(PROGRAMS["cot"]()), path)
    with chat_server(WORKING) as server:
        options = ["--program", str(path), "--model", "m", "--api-base", server.url, "--out", str(tmp_path / "out")]
        assert cli.run([command, "sample", "--limit", "3", *options]) == 0
    assert {"Rule 0." in json.dumps(request) for request in server.requests} == {True}


@pytest.mark.parametrize("signature", ["ticket -> team", "question -> answer", None])
def test_labelled_examples_that_dspy_attached_are_sent_alike_after_loading(signature, tmp_path):
    asked, told = (signature or "question -> answer").split(" -> ")
    examples = [dspy.Example({asked: f"Case {n}?", told: str(n)}).with_inputs(asked) for n in range(3)]
    tuned = dspy.LabeledFewShot().compile(mr.Auto(3, signature=signature), trainset=examples)
    mr.save(tuned, tmp_path / "p.json")
    prompts = []
    for program in (tuned, mr.load(tmp_path / "p.json")):
        lm = scripted(default="I cannot say.")
        with dspy.context(lm=lm):
            program(**{asked if signature else "problem": "Case 9?"})
        prompts.append(sorted(call.prompt for call in lm.engine.calls))
    assert prompts[0] == prompts[1] != [] and all("Case 2?" in each for each in prompts[0])
