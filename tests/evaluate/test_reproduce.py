import functools
import io
import json

import pytest

from metareason import cli
from metareason.data import load
from metareason.evaluate import read_run
from support import shared
from support.scripted import Refusal, chat_server

# Every role finds what it needs in this one reply.
REPLY = """Objective: the value
Concepts:
1. Count.
2. Reckon.
Sub concepts:
1. At once.
Calculation: 6 * 7 = 42
Finished: yes
Correct: yes
Alternatives:
1. The answer is 42.
Rating: sure
Score: 5
Methodology: Conclusion, or else Validation, or else Reflection
The answer is: 42"""
CHEAP = ["mdtoc", "--benchmark", "champ", "--row", "zero-shot", "--row", "cot-hints"]

read_once = functools.cache(load)


def load_once(*arguments, **options):
    return load(*arguments, **options) if options else read_once(*arguments)


@pytest.fixture(autouse=True)
def each_benchmark_is_read_once(monkeypatch):
    monkeypatch.setattr("metareason.data.load", load_once)


@pytest.fixture
def server():
    with chat_server(lambda body: running.reply) as running:
        running.reply = REPLY
        yield running


@pytest.fixture
def command(server, tmp_path, capsys):
    def run(*arguments, model="m"):
        where = ["--out", str(tmp_path / "t"), "--model", model, "--api-base", server.url, "--no-cache"]
        code = cli.run([*map(str, arguments), *where])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def reproduce(command):
    return lambda *arguments, **options: command("reproduce", *arguments, **options)


@pytest.fixture
def data():
    return ["--data-dir", str(shared("data"))]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("table", "count"), [("mdtoc", 20), ("com", 23), ("com-ablations", 15)])
def test_every_cell_of_a_table_runs_into_its_own_folder(table, count, reproduce, data, server, tmp_path):
    code, out, _ = reproduce(table, *data, "--limit", 1, "--yes", "--json")
    cells = json.loads(out)["cells"]
    assert (code, len(cells)) == (0, count)
    assert all(cell["result"]["scored"] == 1 for cell in cells)
    assert sum(cell["result"]["usage"]["calls"] for cell in cells) == len(server.requests)
    headers = {(c["benchmark"], c["row"]): read_run(tmp_path / "t" / c["benchmark"] / c["row"]).header for c in cells}
    assert all(header.settings["faithful"] for header in headers.values() if header.program in ("mdtoc", "com"))
    if table == "mdtoc":
        sizes = {name: [headers[name, "mdtoc"].settings[key] for key in ("c_s", "t")] for name in ("champ", "game24")}
        assert sizes == {"champ": [2, 10], "game24": [10, 4]}
    elif table == "com-ablations":
        assert headers["aime", "no-coding"].settings["without"] == ["Coding"]
        assert headers["hotpotqa", "no-interpreter"].settings["interpreter"] is False


def test_the_table_shows_what_was_scored(reproduce, server):
    server.reply = f"The answer is: {load('champ')[0].answer}"
    code, out, _ = reproduce(*CHEAP, "--first", 2, "--yes")
    assert code == 0
    assert out.index("likely cost") < out.index("accuracy")
    assert out.split("accuracy")[1].count("1 of 2     50.0%") == 2


def test_an_estimate_is_a_pilot_that_the_cache_keeps(server, tmp_path, capsys):
    model = ["--model", tmp_path.name, "--api-base", server.url, "--price", "1,1", "--json"]
    assert cli.run(["reproduce", *CHEAP, "--limit", "100", "--estimate", *model]) == 0
    estimate, pilot = json.loads(capsys.readouterr().out)["estimate"], server.prompt_tokens + server.completion_tokens
    assert (len(server.requests), estimate["problems"], estimate["tokens"]) == (4, 196, 98 * pilot // 2)
    assert estimate["cost"] == pytest.approx(estimate["tokens"] / 1e6)
    assert cli.run(["reproduce", *CHEAP, "--limit", "3", "--yes", "--out", str(tmp_path), *model]) == 0
    assert len(server.requests) == 6


def test_without_a_terminal_nothing_is_spent_until_yes(reproduce, server, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    code, _, err = reproduce(*CHEAP, "--limit", 1)
    assert (code, server.requests) == (2, [])
    assert "--yes" in err


@pytest.mark.parametrize(
    ("typed", "code", "calls"), [("y\ny\n", 0, 6), ("y\nn\n", 1, 4), ("\n", 1, 0), ("no\n", 1, 0), ("", 1, 0)]
)
def test_a_terminal_is_asked(typed, code, calls, reproduce, server, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal(typed))
    assert (reproduce(*CHEAP, "--limit", 3)[0], len(server.requests)) == (code, calls)


def test_a_pilot_gives_a_measured_estimate_and_is_not_repeated(reproduce, server):
    reproduce(*CHEAP, "--limit", 2, "--seed", 3, "--yes")
    pilot = server.prompt_tokens + server.completion_tokens
    summary = json.loads(reproduce(*CHEAP, "--limit", 6, "--seed", 3, "--yes", "--json")[1])
    assert summary["estimate"].items() >= {"problems": 8, "calls": 8, "tokens": 2 * pilot, "cost": None}.items()
    assert [cell["estimate"]["measured_on"] for cell in summary["cells"]] == [2, 2]
    assert reproduce(*CHEAP, "--limit", 6, "--seed", 3)[0] == 0
    assert len(server.requests) == 12


def test_an_estimate_from_a_pilot_has_a_range_that_holds_the_rest(reproduce, server):
    estimate = json.loads(reproduce(*CHEAP, "--limit", 12, "--pilot", 4, "--estimate", "--json")[1])["estimate"]
    pilot, (low, high) = server.prompt_tokens + server.completion_tokens, estimate["tokens_range"]
    assert (len(server.requests), estimate["problems"]) == (8, 16)
    assert (reproduce(*CHEAP, "--limit", 12, "--pilot", 4, "--yes")[0], len(server.requests)) == (0, 24)
    assert low < server.prompt_tokens + server.completion_tokens - pilot < high < 10 * low


@pytest.mark.parametrize(("table", "count"), [("mdtoc-models", 2), ("mdtoc-sizes", 4), ("mdtoc-searches", 3)])
def test_mdtocs_further_tables_run_with_the_settings_given(table, count, reproduce, data, tmp_path):
    several = ["--role-model", "planner=big"] * (table == "mdtoc-models")
    small = ["--benchmark", "game24", "--limit", 1, "--set", "budget_calls=2", "--set", "attempts=1"]
    assert reproduce(table, *data, *small, *several, "--yes")[0] == 0
    headers = {folder.name: read_run(folder).header for folder in tmp_path.glob("t/game24/*")}
    assert [header.settings["budget_calls"] for header in headers.values()] == [2] * count
    assert [row for row, header in headers.items() if header.role_models] == ["mdtoc"] * bool(several)
    if table == "mdtoc-sizes":
        assert [headers["3-5-2-4-3-15"].settings[name] for name in ("c_max", "sc_max", "t")] == [5, 4, 15]


def test_a_cell_with_other_settings_is_refused_before_any_other_runs(reproduce, server):
    reproduce("mdtoc", "--benchmark", "champ", "--row", "cot-hints", "--limit", 1, "--yes")
    code, _, err = reproduce(*CHEAP, "--limit", 1, "--yes", model="other")
    assert (code, len(server.requests)) == (2, 1)
    assert "cot-hints holds a run with other settings" in err


def test_a_budget_covers_all_cells_and_is_not_granted_anew(reproduce, server):
    for limit, code, calls in [(3, 1, 3), (4, 1, 4), (4, 1, 4), (6, 0, 6)]:
        ended, _, err = reproduce(*CHEAP, "--limit", 3, "--yes", "--concurrency", 1, "--budget", f"calls={limit}")
        assert (ended, len(server.requests), "budget is spent" in err) == (code, calls, bool(code))


def test_a_failing_model_is_no_score_and_is_tried_again(reproduce, server):
    server.reply = Refusal(400)
    code, out, err = reproduce(*CHEAP, "--limit", 1, "--yes", "--json")
    assert (code, [cell["result"]["errors"] for cell in json.loads(out)["cells"]]) == (1, [1, 1])
    assert "1 of 1 problems ended in an error" in err
    server.reply = REPLY
    assert reproduce(*CHEAP, "--limit", 1, "--yes")[0] == 0


@pytest.mark.parametrize(
    ("model", "given", "sent"),
    [
        ("m", [], (0.2, 0.95, 40, 1024)),
        ("llama.cpp/m", ["--max-tokens", 99], (0.2, 0.95, 40, 99)),
        ("m", ["--temperature", 0.5], (0.5, None, None, None)),
        ("m", ["--thinking", "low"], (None, None, None, None)),
    ],
)
def test_com_samples_as_its_paper_does_where_it_can(model, given, sent, reproduce, data, server):
    reproduce("com", *data, "--benchmark", "aime", "--row", "cot", "--limit", 1, "--yes", *given, model=model)
    (body,) = server.requests
    length = body.get("max_tokens") or body.get("max_completion_tokens")
    assert (*map(body.get, ("temperature", "top_p", "top_k")), length) == sent


def test_a_role_model_serves_only_the_papers_method(reproduce, server, tmp_path):
    rows = ["--benchmark", "champ", "--row", "cot", "--row", "mdtoc", "--limit", 1, "--yes"]
    assert reproduce("mdtoc", *rows, "--role-model", "solver=big")[0] == 0
    solved = read_run(tmp_path / "t/champ/mdtoc").records[0].usage.roles["solver"].calls
    assert [body["model"] for body in server.requests].count("big") == solved
    assert server.requests[0]["model"] == "m"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mdtoc", "--row", "com"], "no row 'com'. It has zero-shot"),
        (["com", "--benchmark", "champ"], "no benchmark 'champ'"),
        (["mdtoc", "--benchmark", "game24", "--row", "cot-hints"], "does not run cot-hints on game24"),
        (["com", "--data-dir", "no-such-folder"], "does not exist"),
        ([*CHEAP, "--set", "t=2"], "None of the selected rows has a setting 't'"),
        (["mdtoc-models"], "--role-model"),
        ([*CHEAP, "--budget", "euros=4"], "calls, tokens, dollars or seconds"),
        ([*CHEAP, "--budget", "calls=0"], "above 0"),
        ([*CHEAP, "--role-model", "planner=x"], "none of its rows"),
        ([*CHEAP, "--row", "mdtoc", "--role-model", "poet=x"], "no role 'poet'"),
    ],
)
def test_bad_input_is_named_before_any_call(arguments, message, reproduce, server):
    code, _, err = reproduce(*arguments, "--yes")
    assert (code, server.requests) == (2, [])
    assert message in err


def test_a_run_needs_a_folder(capsys):
    assert cli.run(["reproduce", "mdtoc"]) == 2
    assert "--out" in capsys.readouterr().err


def shown_examples(body):
    return [message["content"] for message in body["messages"] if message["role"] == "user"][:-1]


def test_eval_gives_few_shot_five_training_problems(command, data, server):
    assert command("eval", "arc", *data, "--program", "few-shot", "--limit", 2)[0] == 0
    first, second = map(shown_examples, server.requests)
    training = {each.problem for each in load("arc", "train", data[1])}
    assert first == second and len(first) == 5
    assert {text.rpartition("\n")[0] for text in first} <= training


def test_eval_shows_none_of_a_files_problems_as_an_example(command, server):
    assert command("eval", "sample", "--program", "few-shot", "--limit", 1)[0] == 0
    shown = shown_examples(server.requests[0])
    assert len(shown) == 5 and not set(shown) & {each.problem for each in load("sample")}


@pytest.mark.parametrize("program", ["cot-hints", "partial-solution"])
def test_eval_refuses_a_helped_baseline_on_data_without_annotations(program, command, tmp_path):
    code, _, err = command("eval", "sample", "--program", program)
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert "this data has none" in err
