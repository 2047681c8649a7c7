import asyncio
import csv
import json
import re
import resource
import threading
import time

import dspy
import pytest

import metareason as mr
from metareason.evaluate import problem_key, read_run
from metareason.evaluate.identity import describe_run
from metareason.metrics import Game24Task, MathTask, TextTask, accuracy
from metareason.programs.baselines import CoT, SelfConsistency
from support.scripted import Refusal, chat_server, scripted

TOO_LONG_TO_GRADE = "x+" * 1500 + "1"


def problems(n):
    return [dspy.Example(problem=f"Repeat #{i}.", answer=str(i)).with_inputs("problem") for i in range(n)]


def number(text):
    return int(re.findall(r"#(\d+)", str(text))[-1])


def echo(call):
    return rf"So \boxed{{{number(call.last)}}}"


def asked(lm):
    return sorted(number(call.last) for call in lm.engine.calls)


@pytest.fixture
def lm():
    with dspy.context(lm=scripted(default=echo)):
        yield dspy.settings.lm


class Own(dspy.Module):
    """Answers with a function of the problem, and needs no model."""

    def __init__(self, answer=lambda problem: problem):
        self.answer = answer

    def forward(self, problem):
        return dspy.Prediction(answer=self.answer(problem))


def test_each_outcome_is_counted_apart(tmp_path):
    answers = {"right": "0.5", "wrong": "3", "blank": None, "long": TOO_LONG_TO_GRADE, "open": "7", "rules": "24"}
    examples = [{"problem": name, "answer": "1/2"} for name in ("right", "wrong", "blank", "long", "raises")]
    examples += [{"problem": "open"}, {"problem": "rules", "answer": "24", "task": Game24Task(numbers=(4, 6, 1, 1))}]
    result = mr.run(Own(answers.__getitem__), examples, out=tmp_path)
    outcomes = [record.outcome for record in result.records()]
    assert outcomes == ["right", "wrong", "no_answer", "ungradable", "error", "unscored", "wrong"]
    counts = result.n, result.correct, result.wrong, result.no_answer, result.ungradable, result.errors, result.unscored
    assert counts == (7, 1, 2, 1, 1, 1, 1)
    assert result.accuracy == 1 / 6
    assert result.records()[4].error == "KeyError: 'raises'"


def test_further_scores_are_averaged(tmp_path):
    examples = [{"problem": said, "answer": "Red Sea", "task": TextTask()} for said in ("the red sea", "Black Sea")]
    result = mr.run(Own(), examples, out=tmp_path)
    assert (result.scores["exact_match"], result.scores["f1"]) == (0.5, 0.75)


def test_the_judge_settles_only_what_code_cannot(tmp_path):
    judge = scripted(default=lambda call: "yes" if "+1" in call.last else "no" if "+2" in call.last else "")
    said = ["5", "6", *(TOO_LONG_TO_GRADE[:-1] + last for last in "123")]
    result = mr.run(Own(), [{"problem": text, "answer": "5"} for text in said], out=tmp_path, judge=judge)
    verdicts = [(record.outcome, record.judged) for record in result.records()]
    assert verdicts == [("right", False), ("wrong", False), ("right", True), ("wrong", True), ("ungradable", False)]
    assert all("x+x" in call.last for call in judge.engine.calls)
    assert (result.judged, result.usage.calls) == (2, 0)
    assert result.judge_usage.calls == result.paid.calls == len(judge.engine.calls)


def test_resuming_asks_only_for_failed_and_added_problems(tmp_path, lm):
    lm.engine.scripts["default"] = lambda call: 1 / 0 if number(call.last) == 2 else echo(call)
    assert mr.run(CoT(), problems(4), out=tmp_path).errors == 1
    lm.engine.scripts["default"] = echo
    lm.engine.calls.clear()
    result = mr.run(CoT(), problems(6), out=tmp_path, concurrency=1)
    assert asked(lm) == [2, 4, 5]
    assert (result.n, result.correct, result.errors, result.usage.calls, result.paid.calls) == (6, 6, 0, 6, 3)
    assert [record.paid.calls for record in result.records()] == [1, 1, 2, 1, 1, 1]
    assert mr.run(CoT(), problems(6), out=tmp_path).paid.calls == 0


def test_records_cut_at_any_byte_resume_with_each_problem_once(tmp_path):
    solved = []
    program = Own(lambda problem: solved.append(number(problem)) or number(problem))
    mr.run(program, problems(2), out=tmp_path, concurrency=1)
    file = tmp_path / "records.jsonl"
    whole = file.read_bytes()
    first = whole.index(b"\n")
    for cut in {*range(0, len(whole), 17), first - 1, first, first + 1, len(whole) - 2, len(whole) - 1}:
        file.write_bytes(whole[:cut])
        solved.clear()
        assert mr.run(program, problems(2), out=tmp_path, concurrency=1).correct == 2
        assert solved == ([0, 1] if cut < first else [1] if cut < len(whole) - 1 else [])
        assert [json.loads(line)["index"] for line in file.read_bytes().splitlines()] == [0, 1]


def test_a_damaged_record_is_named_and_solved_again(tmp_path, lm, caplog):
    mr.run(CoT(), problems(3), out=tmp_path, concurrency=1)
    lines = (tmp_path / "records.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "records.jsonl").write_bytes(lines[0] + b"\0\xff{\n" + lines[2])
    assert mr.run(CoT(), problems(3), out=tmp_path).correct == 3
    assert asked(lm) == [0, 1, 1, 2]
    assert "Line 2 of" in caplog.text


def test_records_that_were_run_together_are_not_erased(tmp_path):
    mr.run(Own(), problems(2), out=tmp_path)
    file = tmp_path / "records.jsonl"
    joined = file.read_bytes().replace(b"\n", b"\r")
    file.write_bytes(joined)
    assert mr.run(Own(), problems(2), out=tmp_path).unfinished == 0
    assert file.read_bytes().startswith(joined)


def test_a_folder_saved_again_on_windows_resumes(tmp_path, lm):
    mr.run(CoT(), problems(2), out=tmp_path)
    for file in (tmp_path / "run.json", tmp_path / "records.jsonl"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert mr.run(CoT(), problems(3), out=tmp_path).correct == 3
    assert asked(lm) == [0, 1, 2]


def test_a_full_disk_loses_nothing_recorded(tmp_path, lm):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(mr.MetareasonError, match=r"records.jsonl cannot be written.*same command resumes"):
            mr.run(CoT(), problems(12), out=tmp_path, concurrency=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    kept = len(read_run(tmp_path).records)
    assert 0 < kept == len(lm.engine.calls) - 1
    result = mr.run(CoT(), problems(12), out=tmp_path)
    assert (result.correct, result.paid.calls) == (12, 12 - kept)


def tuned():
    program = SelfConsistency(samples=2)
    program.solver.signature = program.solver.signature.with_instructions("Be brief.")
    return program


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda lm: {"program": CoT()}, "program was cot-sc, and is now cot"),
        (lambda lm: {"program": SelfConsistency(samples=3)}, "samples was 2, and is now 3"),
        (lambda lm: {"program": SelfConsistency(2, budget_calls=1)}, "budget_calls was unset, and is now 1"),
        (lambda lm: {"program": tuned()}, "instructions or demonstrations of solver"),
        (lambda lm: {"program": SelfConsistency(2, models={"solver": scripted()})}, "model of solver was unset"),
        (lambda lm: {"lm": scripted()}, "the model was scripted/"),
        (lambda lm: {"lm": lm.copy(temperature=0.1)}, "temperature of the model was unset, and is now 0.1"),
        (lambda lm: {"judge": lm}, "judge was unset"),
        (lambda lm: {"examples": problems(2)}, "has 3 problems, and only 2"),
        (lambda lm: {"examples": problems(3)[::-1]}, "their order"),
        (lambda lm: {"examples": problems(5)[1:]}, "its problems"),
        (lambda lm: {"examples": [each.copy(answer="9") for each in problems(3)]}, "their answers"),
    ],
)
def test_other_settings_are_refused_with_the_reason(tmp_path, lm, change, reason):
    same = {"program": SelfConsistency(samples=2), "examples": problems(3), "out": tmp_path}
    mr.run(**same)
    before, other = {file: file.read_bytes() for file in tmp_path.iterdir()}, same | change(lm)
    with dspy.context(lm=other.pop("lm", lm)), pytest.raises(mr.InputError, match=reason):
        mr.run(**other)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert len(lm.engine.calls) == 6


@pytest.mark.parametrize("program", [mr.CoM, mr.Auto])
def test_a_run_with_other_tools_is_refused(tmp_path, lm, program):
    for _ in range(2):
        assert mr.run(program(tools={"rate": round}), problems(1), tmp_path).correct == 1
    with pytest.raises(mr.InputError, match=r"tools was \['rate'\], and is now unset"):
        mr.run(program(), problems(1), tmp_path)


@pytest.mark.parametrize(
    ("task", "gold", "said"),
    [(TextTask(), "Lima", "It is in Peru. The answer is: Lima"), (MathTask(), "4", r"1 + 3 = 4, so \boxed{4}")],
)
def test_a_module_that_answers_with_a_solution_scores_as_under_the_metric(tmp_path, task, gold, said):
    class Wordy(dspy.Module):
        def forward(self, problem):
            return dspy.Prediction(answer=said)

    example = dspy.Example(problem="Which?", task=task, answer=gold)
    result = mr.run(Wordy(), [example], tmp_path)
    assert result.accuracy == accuracy(example, Wordy()("Which?")) == 1
    assert result.records()[0].answer == said and set(result.scores.values()) <= {1}


def test_a_folder_in_use_is_refused(tmp_path):
    started, finish = threading.Event(), threading.Event()
    program = Own(lambda problem: started.set() or (finish.wait(60) and "0"))
    first = threading.Thread(target=mr.run, args=(program, problems(1), tmp_path))
    first.start()
    try:
        assert started.wait(60)
        with pytest.raises(mr.InputError, match="in use by another run"):
            mr.run(program, problems(1), out=tmp_path)
    finally:
        finish.set()
        first.join()
    assert mr.run(program, problems(1), out=tmp_path).correct == 1


@pytest.mark.parametrize("name", ["results.csv", "records.jsonl", "run.json"])
def test_someone_elses_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(mr.InputError, match=name):
        mr.run(Own(), problems(1), out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"examples": []}, "no problems"),
        ({"examples": "gsm8k"}, "must be a list"),
        ({"examples": [*problems(1), {"problem": " "}]}, "Example 2: The problem is empty"),
        ({"examples": [{"text": "1+1"}]}, "Example 1: It has no field named problem"),
        ({"program": CoT}, "must be a dspy.Module"),
        ({"program": dspy.Predict("context, query -> answer")}, "needs context, query"),
        ({"concurrency": 0}, "concurrency"),
        ({"budget": {"euros": 1}}, "euros"),
        ({"budget": {"calls": 0}}, "above 0"),
        ({"judge": "local"}, "judge"),
        ({"out": __file__}, "a file is in its way"),
        ({"out": ""}, "name is empty"),
    ],
)
def test_bad_input_is_named_before_any_call(tmp_path, lm, arguments, message):
    with pytest.raises(mr.InputError, match=message):
        mr.run(**{"program": CoT(), "examples": problems(1), "out": tmp_path / "run", **arguments})
    assert not lm.engine.calls
    assert not (tmp_path / "run").exists()


def test_the_budget_caps_the_whole_run_and_scores_no_cut_problem(tmp_path, lm):
    def run(**budget):
        return mr.run(SelfConsistency(samples=2), problems(6), out=tmp_path, concurrency=1, budget=budget)

    result = run(calls=5)
    assert (result.correct, result.unfinished, len(lm.engine.calls), result.paid.calls) == (2, 4, 5, 5)
    assert "calls (5)" in result.stopped
    assert run(calls=4).paid.calls == run(tokens=result.usage.tokens).paid.calls == 0
    assert (run().correct, run().stopped) == (6, None)


def test_concurrency_caps_requests_over_problems_and_branches(tmp_path):
    together = threading.Barrier(4)

    def reply(body):
        together.wait(60)
        return r"So \boxed{0}"

    with chat_server(reply, 0.02) as server, dspy.context(lm=mr.lm("m", api_base=server.url, cache=False)):
        result = mr.run(SelfConsistency(samples=4), problems(5), out=tmp_path, concurrency=4)
    assert server.most_in_flight == 4
    assert (result.paid.calls, result.paid.prompt_tokens) == (20, server.prompt_tokens)


def test_a_slow_problem_is_started_once_and_holds_up_no_record(tmp_path):
    started = []

    def answer(problem):
        started.append(number(problem))
        deadline = time.monotonic() + 60
        while number(problem) == 0 and len(read_run(tmp_path).records) < 5 and time.monotonic() < deadline:
            time.sleep(0.01)
        return len(read_run(tmp_path).records)

    result = mr.run(Own(answer), problems(6), out=tmp_path, concurrency=2)
    assert (sorted(started), result.records()[0].answer) == ([0, 1, 2, 3, 4, 5], "5")


def test_a_model_that_fails_every_problem_stops_the_run(tmp_path):
    with pytest.raises(mr.RunStopped, match=r"20 problems in a row.*ZeroDivisionError"):
        mr.run(Own(lambda problem: 1 / 0), problems(30), out=tmp_path, concurrency=1)
    result = mr.run(Own(lambda problem: 1 / 0), problems(30), out=tmp_path)
    assert (result.errors, result.accuracy) == (30, 0)


def test_no_key_or_address_reaches_the_folder(tmp_path):
    def reply(body):
        return Refusal(400, f"{body['authorization']} at {server.url} or db.example:5432 or 10.1.2.3 is bad")

    with chat_server(reply) as server:
        main = mr.lm("m", api_base=server.url, api_key="sk-main-secret", cache=False)
        own = mr.lm("n", api_base=server.url, api_key="sk-role-secret", cache=False)
        with dspy.context(lm=main):
            mr.run(CoT(models={"solver": own}), problems(1), out=tmp_path / "role", judge=own)
            mr.run(Own(own), problems(1), out=tmp_path / "direct")
    written = "".join(file.read_text() for file in tmp_path.glob("*/*"))
    assert written.count("is bad") == 4
    assert not re.search(r"secret|127\.0|db\.example|10\.1\.2|http", written)


def test_scoring_training_problems_warns(tmp_path, lm, caplog):
    program = CoT()
    program.trained_on = [problem_key(dspy.Example(problem="Repeat\n #1."))]
    assert mr.run(program, problems(1), out=tmp_path).trained_on == 0
    assert not caplog.text
    assert mr.run(program, problems(3), out=tmp_path).trained_on == 1
    assert "compiled on 1 of these 3 problems" in caplog.text
    outer = Mixed()
    outer.ours = program
    assert describe_run(outer, problems(3), None, "").trained_on == 1


class Mixed(dspy.Module):
    """Calls a model in each way that DSPy offers."""

    def __init__(self, copies=2):
        self.copies, self.step, self.ours = copies, dspy.Predict("question -> answer"), CoT()

    def forward(self, question):
        dspy.settings.lm(question)
        asyncio.run(self.step.acall(question=question))
        dspy.Parallel(disable_progress_bar=True)([(self.step, {"question": question})] * self.copies)
        with dspy.context(adapter=dspy.XMLAdapter()):
            self.step(question=question)
        self.ours(problem=question)
        return self.step(question=question)


def test_every_call_of_a_users_module_is_counted_and_capped(tmp_path):
    examples = [dspy.Example(question=f"Repeat #{i}.", answer=i).with_inputs("question") for i in range(2)]
    with (
        chat_server(lambda body: rf"<answer>\boxed{{{number(body['messages'])}}}</answer>") as server,
        dspy.context(lm=mr.lm("m", api_base=server.url, cache=False)),
    ):
        result = mr.run(Mixed(), examples, out=tmp_path / "whole")
        assert (result.correct, result.usage.calls, len(server.requests)) == (2, 14, 14)
        assert result.usage.tokens == result.paid.tokens == server.prompt_tokens + server.completion_tokens
        assert {name: usage.calls for name, usage in result.usage.roles.items()} == {"other": 12, "solver": 2}
        assert mr.run(Mixed(), examples, out=tmp_path / "capped", budget={"calls": 1}).unfinished == 2
        assert len(server.requests) == 15
        with pytest.raises(mr.InputError, match="copies was 2, and is now 3"):
            mr.run(Mixed(copies=3), examples, out=tmp_path / "whole")


@pytest.mark.parametrize("program", [dspy.Predict("query -> answer"), dspy.ChainOfThought("problem -> answer")])
def test_dspys_own_modules_see_the_problem_and_never_the_answer(tmp_path, program):
    reasoning = "<plan>Hm.</plan>" * isinstance(program, dspy.ChainOfThought)
    lm = scripted(default=lambda call: f"{reasoning}<answer>7531</answer>" if "first" in call.last else "<")
    examples = [dspy.Example(problem=text, answer="7531").with_inputs("problem", "answer") for text in ("first", "2nd")]
    with dspy.context(lm=lm, adapter=dspy.XMLAdapter(use_json_adapter_fallback=False)):
        result = mr.run(program, examples, out=tmp_path)
    assert (result.correct, result.no_answer, result.usage.calls) == (1, 1, 2)
    assert not any("7531" in call.prompt for call in lm.engine.calls)


def test_a_refused_key_stops_a_module_that_calls_the_model_itself(tmp_path):
    with (
        chat_server(Refusal(401)) as server,
        dspy.context(lm=mr.lm("m", api_base=server.url, cache=False)),
        pytest.raises(mr.RunStopped, match="key"),
    ):
        mr.run(Own(lambda problem: dspy.settings.lm(problem)[0]), problems(3), out=tmp_path)
    assert read_run(tmp_path).records == []


def test_csv_keeps_text_as_text(tmp_path):
    kept = ["007", "1/2", "-5", 'a,"b";\nc', "π ≈ 3", "x\u2028y"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"]
    examples = [{"problem": text, "answer": text, "id": text} for text in [*kept, *formulas, "\x00=1", "half \ud83d"]]
    result = mr.run(Own(), examples, out=tmp_path)
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = [*kept, *(f"'{text}" for text in formulas), "'=1", "half ?"]
    for column in ("id", "problem", "gold", "answer"):
        assert [row[column] for row in rows] == expected
    assert [record.answer for record in result.records()] == [each["answer"] for each in examples]
