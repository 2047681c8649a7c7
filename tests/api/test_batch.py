import csv
import json
import re
import shlex
import signal
import threading
from pathlib import Path

import openpyxl
import pytest

import metareason as mr
from metareason import cli
from metareason.cli import model_options
from metareason.programs.baselines import CoT
from support.everyone import answers_42
from support.manual import blocks
from support.scripted import Refusal, chat_server, scripted

BATCH = ["batch", "in.csv", "--out", "out.csv", "--program", "cot"]


def number(text):
    return int(re.findall(r"#(\d+)", text)[-1])


def echo(call):
    return rf"I repeat it. \boxed{{{number(call.last)}}}"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def use(monkeypatch):
    def use(lm):
        monkeypatch.setattr(model_options, "build_model", lambda args: lm)
        return lm.engine

    return use


@pytest.fixture
def model(use):
    return use(scripted(default=echo))


def write(*numbers):
    Path("in.csv").write_text("problem\n" + "".join(f"Repeat #{each}.\n" for each in numbers))


def column(name):
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def asked(model):
    return sorted(number(call.last) for call in model.calls)


def test_the_example_in_the_guide(use):
    model = use(answers_42())
    Path("orders.csv").write_text(blocks("batch", "csv")[0])
    assert cli.run(shlex.split(blocks("batch", "sh")[0])[1:]) == 0
    header, first, _ = openpyxl.load_workbook("answers.xlsx").active.values
    assert header == ("Order", "Terms", "Question", "answer", "confidence", "working", "note")
    assert (first[0], first[3]) == ("0041", "42")
    assert 0 < first[4] <= 1
    assert "6 * 7 = 42" in first[5]
    assert any("Terms: Boxes hold 6 mugs." in call.last for call in model.calls)
    assert not any("0041" in call.prompt for call in model.calls)


def test_every_row_comes_back_in_its_place(model, capsys, caplog):
    Path("in.csv").write_text("answer,problem\na,Repeat #2.\nb,\n,\nc,#REF!\nd,Repeat #1.\ne,Repeat #2.\n,Total\n")
    assert cli.run([*BATCH, "--json"]) == 0
    assert column("answer") == ["a", "b", "", "c", "d", "e", ""]
    assert column("answer_2") == ["2", "", "", "", "1", "2", ""]
    assert column("note")[1:4] == ["Skipped: The problem is empty.", "", "Skipped: 'problem' holds the error #REF!."]
    assert asked(model) == [1, 2]
    printed = capsys.readouterr()
    summary = json.loads(printed.out)
    assert (summary["answered"], summary["skipped"], summary["columns"]["answer"]) == (3, 2, "answer_2")
    assert "2/2" in printed.err
    assert "2 of 5 rows will be skipped. The first is in.csv, line 3" in caplog.text


def test_an_edited_table_costs_only_its_new_problems(model):
    for numbers in [(1, 2, 3), (4, 3, 1), (1, 2, 3), (5, 4, 2)]:
        write(*numbers)
        assert cli.run(BATCH) == 0
        assert column("answer") == list(map(str, numbers))
    assert asked(model) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("inputs", ["problem", "context, question"])
def test_a_program_with_a_signature_answers_and_resumes(model, inputs):
    mr.save(CoT(signature=f"{inputs} -> total: int"), "typed.json")
    write(1, 2)
    for more, answers in [(["--limit", "1"], ["1", ""]), ([], ["1", "2"]), ([], ["1", "2"])]:
        assert cli.run([*BATCH, "--program", "typed.json", *more]) == 0
        assert column("total") == answers
    assert asked(model) == [1, 2]


def test_columns_named_like_a_signatures_inputs_are_those_inputs(model, caplog):
    mr.save(CoT(signature="terms, order -> total: int"), "typed.json")
    Path("in.csv").write_text("Order,Terms,Clerk\nRepeat #4.,Net 30,Ann\n,,Bo\nRepeat #5.,,Cy\n")
    assert cli.run([*BATCH, "--program", "typed.json", "--concurrency", "1"]) == 0
    assert (column("total"), column("note")[1]) == (["4", "", "5"], "Skipped: The problem is empty.")
    assert "Terms: Net 30\n\nOrder: Repeat #4." in model.calls[0].last
    assert "does not see 'clerk'." in caplog.text


def test_options_are_shown_and_the_answer_is_a_label(use):
    model = use(scripted(default=r"\boxed{Rome}"))
    Path("in.csv").write_text("question,choices\nItaly's capital?,\"['Oslo', 'Rome']\"\n")
    for _ in range(2):
        assert (cli.run(BATCH), column("answer")) == (0, ["B"])
    (call,) = model.calls
    assert "Italy's capital?\n(A) Oslo\n(B) Rome" in call.last


@pytest.mark.parametrize("program", ["cot", "typed.json"])
def test_a_chats_last_reply_is_not_shown(model, program):
    mr.save(CoT(signature="prompt -> total: int"), "typed.json")
    chat = [{"role": "user", "content": "Repeat #4."}, {"role": "assistant", "content": "It is #9."}]
    Path("in.jsonl").write_text(json.dumps({"prompt": chat}))
    assert cli.run(["batch", "in.jsonl", "--out", "out.csv", "--program", program]) == 0
    assert column("answer" if program == "cot" else "total") == ["4"]
    assert "#9" not in model.calls[0].prompt


def test_few_shot_needs_no_training_split(model):
    write(1)
    assert (cli.run([*BATCH, "--program", "few-shot"]), column("answer")) == (0, ["1"])


def test_a_limit_and_a_budget_leave_the_rest_for_later(model):
    write(1, 2, 3, 4)
    assert cli.run([*BATCH, "--limit", "1"]) == 0
    assert column("note") == ["", *["Not answered yet."] * 3]
    for _ in range(2):  # Resuming does not grant the budget again.
        assert cli.run([*BATCH, "--budget", "calls=1", "--concurrency", "1"]) == 1
        assert column("answer") == ["1", "2", "", ""]
    assert cli.run(BATCH) == 0
    assert column("answer") == ["1", "2", "3", "4"]
    assert asked(model) == [1, 2, 3, 4]


def test_only_the_rows_that_failed_are_tried_again(capsys):
    failing = {2}

    def reply(body):
        given = number(body["messages"][-1]["content"])
        return Refusal(400, "not this one") if given in failing else rf"\boxed{{{given}}}"

    write(1, 2, 3)
    with chat_server(reply) as server:
        command = [*BATCH, "--model", "m", "--api-base", server.url, "--no-cache", "--concurrency", "1"]
        assert cli.run(command) == 0
        assert column("answer") == ["1", "", "3"]
        assert "not this one" in column("note")[1]
        assert "The first is in.csv, line 3" in capsys.readouterr().err
        failing.clear()
        before = len(server.requests)
        assert cli.run(command) == 0
        assert len(server.requests) == before + 1
    assert (column("answer"), column("note")) == (["1", "2", "3"], ["", "", ""])


def test_ctrl_c_writes_the_answers_so_far(use):
    over = threading.Event()

    def interrupt_the_second(call):
        if number(call.last) == 2 and not over.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            over.wait(30)
        return echo(call)

    model = use(scripted(default=interrupt_the_second))
    write(1, 2, 3)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert cli.run([*BATCH, "--concurrency", "1"]) == 130
    finally:
        over.set()
        signal.signal(signal.SIGINT, before)
    assert column("answer") == ["1", "", ""]
    assert cli.run(BATCH) == 0
    assert column("answer") == ["1", "2", "3"]
    assert asked(model).count(1) == 1


def test_an_unsure_answer_is_only_a_note(use):
    use(scripted(default=[r"\boxed{1}", r"\boxed{1}", r"\boxed{2}", r"\boxed{3}", r"\boxed{1}"]))
    write(1)
    assert cli.run([*BATCH, "--program", "cot-sc", "--set", "min_confidence=0.95", "--concurrency", "1"]) == 0
    assert (column("answer"), column("note")) == ([""], ["Not confident enough. The best guess is 1"])
    assert 0 < float(column("confidence")[0]) < 0.95


def test_other_settings_are_refused(model, capsys):
    write(1)
    cli.run(BATCH)
    write(1, 2)
    assert cli.run([*BATCH, "--program", "cot-sc"]) == 2
    assert "the program was cot, and is now cot-sc" in capsys.readouterr().err
    assert asked(model) == [1]


def test_an_edited_output_is_not_overwritten(model, capsys):
    write(1)
    cli.run(BATCH)
    Path("out.csv").write_text("my notes")
    assert cli.run(BATCH) == 2
    assert "was changed after batch wrote it" in capsys.readouterr().err
    Path("out.csv").rename("notes.csv")
    assert cli.run(BATCH) == 0
    assert (column("answer"), asked(model)) == (["1"], [1])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--out", "in.csv"], "is the input file"),
        (["--out", "mine.csv"], "batch did not write it"),
        (["--out", "out.pdf"], "not of a known kind"),
        (["--out", "absent/out.csv"], "does not exist"),
        (["--context-column", "terms"], "no column named 'terms'"),
        (["--problem-column", "text"], "column named text"),
    ],
)
def test_a_mistake_is_found_before_any_call(model, capsys, more, message):
    write(1)
    Path("mine.csv").write_text("mine")
    assert cli.run([*BATCH, *more]) == 2
    assert message in capsys.readouterr().err
    assert not model.calls
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "mine.csv"]
