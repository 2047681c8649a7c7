import json
import re
from itertools import combinations
from xml.etree import ElementTree

import dspy
import pytest

import metareason as mr
from metareason import cli
from metareason.metrics import MathTask
from support.everyone import answers_42
from support.folders import write_run

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def command(capsys):
    def run(*arguments, code=0):
        capsys.readouterr()
        assert cli.run(["report", *map(str, arguments)]) == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return run


@pytest.fixture
def figures(command):
    return lambda *arguments: json.loads(command(*arguments, "--json"))


def spending(tokens, outcome="right", **fields):
    return {"outcome": outcome, "usage": {"calls": 2, "prompt_tokens": tokens}, **fields}


def test_an_error_is_not_right_and_an_unscored_problem_is_left_out(tmp_path, figures, command):
    folder = write_run(tmp_path / "a", "RRRWNES", n=9, trained_on=2)
    (run,) = figures(folder)["runs"]
    assert (run["n"], run["scored"], run["correct"], run["accuracy"], run["unfinished"]) == (7, 6, 3, 0.5, 2)
    assert run["interval"] == pytest.approx([0.1876, 0.8124], abs=1e-4)
    assert run["outcomes"] == {"right": 3, "wrong": 1, "no_answer": 1, "ungradable": 0, "error": 1, "unscored": 1}
    printed = " ".join(command(folder).split())
    for part in ("cot 3/6 50.0% 18.8 to 81.2", "not finished yet: 2.", "is resumed: 1.", "compiled on: 2."):
        assert part in printed


def test_errors_lift_no_figure(tmp_path, figures, command):
    sure = spending(100, confidence=0.9, subject="Algebra", scores={"f1": 1})
    failing = write_run(tmp_path / "a", [sure, *[{"outcome": "error", "subject": "Algebra"}] * 9])
    sound = write_run(tmp_path / "b", "RRRRRWWWWW", program="com")
    for options in ([], ["--shared"]):
        report = figures(failing, sound, *options)
        run, pair = report["runs"][0], report["pairs"][0]
        assert (run["accuracy"], run["by_subject"]["Algebra"]["accuracy"], run["scores"]) == (0.1, 0.1, {"f1": 0.1})
        assert (run["confidence"]["surer_half"], run["confidence"]["coverage"][0]["coverage"]) == (0.2, 0.1)
        assert (pair["n"], pair["wins"], pair["losses"], pair["difference"]) == (10, 4, 0, pytest.approx(0.4))
    assert figures(failing, sound)["cautions"] == ["cot: errors, which count as not right until the run is resumed: 9."]
    command(failing, sound, "--svg", tmp_path / "plot.svg")
    assert "cot 10.0% (1.8% to 40.4%), 100 tokens" in (tmp_path / "plot.svg").read_text("utf-8")
    assert figures(write_run(tmp_path / "c", "EE"))["runs"][0]["accuracy"] == 0


def test_means_leave_out_errors_and_totals_do_not(tmp_path, figures):
    def spent(tokens, cost, **fields):
        used = {"calls": 2, "prompt_tokens": tokens, "completion_tokens": 10, "cost": cost}
        return {"usage": {**used, "roles": {"solver": used}}, "seconds": tokens / 100, **fields}

    (run,) = figures(write_run(tmp_path / "a", [spent(90, 0.25), spent(290, 0.75), spent(0, 0, outcome="error")]))[
        "runs"
    ]
    assert (run["tokens_per_problem"], run["calls_per_problem"], run["cost_per_problem"]) == (200, 2, 0.5)
    assert run["seconds_per_problem"] == pytest.approx(1.9)
    assert run["by_role"] == {
        "solver": {"calls": 2, "prompt_tokens": 190, "completion_tokens": 10, "reasoning_tokens": 0}
    }
    assert (run["usage"]["calls"], run["usage"]["cost"]) == (6, 1)


def test_subjects_levels_and_further_scores(tmp_path, figures, command):
    records = [
        {"subject": "Algebra", "level": "10", "scores": {"exact_match": 1, "f1": 1}},
        {"subject": "Algebra", "level": "2", "outcome": "wrong", "scores": {"exact_match": 0, "f1": 0.5}},
    ]
    folder = write_run(tmp_path / "a", records)
    (run,) = figures(folder)["runs"]
    assert [(name, each["accuracy"]) for name, each in run["by_level"].items()] == [("2", 0), ("10", 1)]
    printed = " ".join(command(folder).split())
    assert "Algebra cot 1/2 50.0%" in printed
    assert "Exact match F1" in printed
    assert "cot 50.0% 75.0%" in printed


def test_problems_are_paired_by_their_text_and_not_their_place(tmp_path, figures):
    def asked(**outcomes):
        return [{"problem": text, "outcome": outcome} for text, outcome in outcomes.items()]

    a = write_run(tmp_path / "a", asked(p="right", q="wrong", r="wrong", s="error", t="right"))
    b = write_run(tmp_path / "b", asked(s="right", r="right", q="right", p="right", u="wrong"), program="com")
    (pair,) = figures(a, b)["pairs"]
    assert (pair["run"], pair["against"], pair["n"], pair["wins"], pair["losses"]) == ("com", "cot", 4, 3, 0)
    assert pair["interval"][0] < pair["difference"] == pytest.approx(3 / 4)
    assert [(run["correct"], run["n"]) for run in figures(a, b, "--shared")["runs"]] == [(1, 4), (4, 4)]


def test_a_problem_asked_twice_counts_twice_in_the_accuracy(tmp_path, figures):
    twice = [{"problem": "same"}, {"problem": "same", "outcome": "wrong"}]
    report = figures(write_run(tmp_path / "a", twice), write_run(tmp_path / "b", twice))
    assert [run["accuracy"] for run in report["runs"]] == [0.5, 0.5]
    assert report["pairs"][0]["n"] == 2


def test_runs_on_other_problems_are_not_paired(tmp_path, figures, command):
    a, b = write_run(tmp_path / "a", "R"), write_run(tmp_path / "b", [{"problem": "another"}])
    assert figures(a, b)["pairs"] == []
    assert "do not all have the same problems" in command(a, b)
    assert "No problem is finished in all" in command(a, b, "--shared", code=2)


@pytest.mark.parametrize(
    ("outcomes", "pairs"),
    [
        (["WWW", "RWW", "RRR", "RWW", "RRW"], ["ec", "ba", "ca", "da", "ea"]),
        (["RRR", "RWW", "RRW", "RWW", "WWW"], ["ca", "ba", "da", "ea"]),
    ],
)
def test_of_many_runs_the_two_best_are_paired_and_each_with_the_first(tmp_path, figures, command, outcomes, pairs):
    folders = [write_run(tmp_path / name, each, program=name) for name, each in zip("abcde", outcomes, strict=True)]
    assert len(figures(*folders)["pairs"]) == 10
    assert re.findall(r"(?m)^([a-e]) +([a-e]) ", command(*folders)) == list(map(tuple, pairs))


def mdtoc(**settings):
    return {"program": "mdtoc", "settings": mr.MDToC(**settings).settings}


def com(**settings):
    return {"program": "com", "settings": mr.CoM(**settings).settings}


@pytest.mark.parametrize(
    ("headers", "labels"),
    [
        ([{}, mdtoc(), mdtoc(faithful=True)], ["cot", "mdtoc", "mdtoc faithful"]),
        ([mdtoc(), mdtoc(preset="math")], ["mdtoc preset=small", "mdtoc preset=math"]),
        (
            [com(), com(interpreter=False), com(without="Coding")],
            ["com", "com interpreter=false", "com without=Coding"],
        ),
        ([{"model": {"name": "x/big"}}, {**com(), "model": {"name": "x/small"}}], ["cot big", "com small"]),
        (
            [{"model": {"name": "m", "settings": {"temperature": t}}} for t in (0, 1)],
            ["cot temperature=0", "cot temperature=1"],
        ),
        ([{}, {"role_models": {"solver": {"name": "x/big"}}}], ["cot", "cot solver=big"]),
        ([{"data": "gsm8k"}, {"data": "files/mine.csv"}], ["cot gsm8k", "cot mine.csv"]),
        ([{"state": {"solver": "1"}}, {"state": {"solver": "2"}}], ["cot (run0)", "cot (run1)"]),
        ([{"settings": {"notes": letter * 500}} for letter in "ab"], ["cot (run0)", "cot (run1)"]),
    ],
)
def test_labels_say_only_what_differs(tmp_path, figures, headers, labels):
    folders = [write_run(tmp_path / f"run{n}", "R", **header) for n, header in enumerate(headers)]
    assert [run["label"] for run in figures(*folders)["runs"]] == labels


def test_folders_of_one_name_differ_and_one_folder_counts_once(tmp_path, figures):
    a, b = write_run(tmp_path / "old" / "out", "R"), write_run(tmp_path / "new" / "out", "R")
    assert [run["label"] for run in figures(a, b, a)["runs"]] == ["cot (old/out)", "cot (new/out)"]


def test_rejections_and_repairs_are_counted(tmp_path, figures):
    by_code, by_model = ({"text": "t", "reason": "r", "by": by} for by in ("code", "evaluator"))
    children = [
        {"kind": "calculation", "text": "", "verdict": "code", "rejected": [by_code | {"repaired": True}]},
        {"kind": "calculation", "text": "", "verdict": "evaluator", "rejected": [by_model]},
        {"kind": "calculation", "text": "", "verdict": "fixer", "rejected": [by_model, by_model]},
        {"kind": "failure", "text": "", "rejected": [by_code]},
    ]
    folder = write_run(tmp_path / "a", [{"steps": [{"kind": "objective", "text": "", "children": children}]}])
    assert figures(folder)["runs"][0]["calculations"] == {
        "accepted": 3,
        "rejected_by_code": 2,
        "rejected_by_evaluator": 3,
        "repaired_by_code": 1,
        "repaired_by_retry": 1,
        "repaired_by_fixer": 1,
        "repaired_by_unknown": 0,
    }


@pytest.mark.parametrize(
    ("tries", "repairs"),
    [
        ([("code", True)], {"repaired_by_code": 1}),
        ([("model", True)], {"repaired_by_retry": 1}),
        ([("model", False), ("model", True)], {"repaired_by_retry": 1}),
        ([("model", False), ("code", True)], {"repaired_by_code": 1}),
        ([("model", False), (None, False)], {}),
        # Release 0.3 called each retry repaired, even if it made the same fault again.
        ([(None, True), (None, True), (None, False)], {}),
        ([(None, True), (None, True)], {"repaired_by_unknown": 1}),
    ],
)
def test_a_solution_is_repaired_once_and_only_if_it_held(tmp_path, figures, command, tries, repairs):
    rejected = [{"text": "", "reason": "r", "by": "code", "changed_by": by, "repaired": held} for by, held in tries]
    folder = write_run(tmp_path / "a", [{"steps": [{"kind": "solution", "text": "", "rejected": rejected}]}])
    counts = figures(folder)["runs"][0]["calculations"]
    assert {name: count for name, count in counts.items() if count} == {"rejected_by_code": len(tries), **repairs}
    assert ("Repaired by unknown" in command(folder)) == ("repaired_by_unknown" in repairs)


def test_the_commonest_sequence_comes_first(tmp_path, figures):
    def took(*names):
        return [{"kind": "methodology", "text": "", "name": name} for name in names]

    branch = {"kind": "concept", "text": "", "children": took("A", "B")}
    records = [{"steps": took("B")}, {"steps": took("A", "B"), "outcome": "wrong"}, {"steps": [branch, branch]}]
    assert figures(write_run(tmp_path / "a", records))["runs"][0]["sequences"] == [
        {"names": ["A", "B"], "n": 2, "correct": 1},
        {"names": ["B"], "n": 1, "correct": 1},
    ]


def test_each_of_autos_runs_of_the_loop_is_a_sequence_of_its_own(tmp_path, figures):
    loop = [*({"kind": "methodology", "text": "", "name": name} for name in "AB"), {"kind": "solution", "text": ""}]
    (run,) = figures(write_run(tmp_path / "a", [{"steps": loop + loop}]))["runs"]
    assert run["sequences"] == [{"names": ["A", "B"], "n": 1, "correct": 1}]


def test_a_report_agrees_with_the_run_that_it_reads(tmp_path, figures):
    examples = [
        dspy.Example(problem=f"Question {gold}?", task=MathTask(), answer=gold).with_inputs("problem", "task")
        for gold in ("42", "43")
    ]
    with dspy.context(lm=answers_42()):
        result = mr.run(mr.MDToC(), examples, out=tmp_path / "a")
    (run,) = figures(tmp_path / "a")["runs"]
    assert run["accuracy"] == result.accuracy == 0.5
    assert run["usage"] == result.usage.model_dump()
    assert run["calculations"]["accepted"] > 0
    assert {"planner", "generator"} <= run["by_role"].keys()


def test_the_plot_puts_points_and_intervals_where_its_axes_say(tmp_path, command):
    a = write_run(tmp_path / "a", [spending(100), spending(100, "wrong")] * 5, program="<a> & b")
    b = write_run(tmp_path / "b", [spending(5000)] * 8 + [spending(5000, "wrong")] * 2)
    command(a, b, "--svg", tmp_path / "new" / "plot.svg")
    picture = ElementTree.parse(tmp_path / "new" / "plot.svg")
    texts = {text.text.strip(): text for text in picture.iter(f"{SVG}text")}
    points = [(float(circle.get("cx")), float(circle.get("cy"))) for circle in picture.iter(f"{SVG}circle")]
    for point, (across, up) in zip(points, [("100", "50%"), ("5,000", "80%")], strict=True):
        assert point == pytest.approx((float(texts[across].get("x")), float(texts[up].get("y")) - 4))
    assert "<a> & b" in texts
    assert "cot 80.0% (49.0% to 94.3%), 5,000 tokens" in [title.text for title in picture.iter(f"{SVG}title")]


def test_the_labels_of_runs_that_coincide_do_not(tmp_path, command):
    command(*(write_run(tmp_path / f"r{n}", [spending(100), "W"]) for n in range(6)), "--svg", tmp_path / "plot.svg")
    labels = [text for text in ElementTree.parse(tmp_path / "plot.svg").iter(f"{SVG}text") if text.get("class")]
    assert len(labels) == 6
    for a, b in combinations(labels, 2):
        assert a.get("text-anchor") != b.get("text-anchor") or abs(float(a.get("y")) - float(b.get("y"))) >= 16


@pytest.mark.parametrize("records", ["", "SS", [{"outcome": "error", "gold": None}]])
def test_a_run_with_nothing_scored_has_a_page_but_no_plot(tmp_path, figures, command, records):
    folder = write_run(tmp_path / "a", records, n=2)
    assert figures(folder, "--html", tmp_path / "page.html")["runs"][0]["accuracy"] is None
    assert "<h2>Outcomes" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "0.0%" not in command(folder)
    assert "nothing to plot" in command(folder, "--svg", tmp_path / "plot.svg", code=2)


def test_the_terminal_gets_only_text(tmp_path, command):
    printed = command(write_run(tmp_path / "a", [{"subject": "[bold]x[/red] :smile: \x1b[2J"}]))
    assert "[bold]x[/red] :smile: [2J" in printed


def test_bad_paths_are_named_and_nothing_is_lost(tmp_path, command):
    folder = write_run(tmp_path / "a", "R")
    records = (folder / "records.jsonl").read_bytes()
    assert "is not a run folder" in command(tmp_path / "absent", code=2)
    assert "needs a file that can be written" in command(folder, "--html", tmp_path, code=2)
    assert "is not a report" in command(folder, "--html", folder / "records.jsonl", code=2)
    assert "run's own file" in command(folder, "--html", tmp_path / "records.jsonl", code=2)
    assert "the file of --html" in command(folder, "--html", tmp_path / "x", "--svg", tmp_path / "x", code=2)
    assert "that can be written" in command(folder, "--html", folder / "run.json" / "page.html", code=2)
    assert (folder / "records.jsonl").read_bytes() == records


def test_half_a_surrogate_pair_is_replaced(tmp_path, command):
    folder = write_run(tmp_path / "a", [{"problem": "a\ud800b", "subject": "c\ud800d"}])
    assert "c?d" in command(folder, "--html", tmp_path / "page.html")
    assert "a\ufffdb" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_thinking_and_cut_off_replies_are_reported(tmp_path, figures, command):
    used = {"calls": 4, "completion_tokens": 900, "reasoning_tokens": 700, "cut_off": 1}
    folder = write_run(tmp_path / "a", [{"usage": {**used, "roles": {"solver": used}}}] * 2)
    assert figures(folder)["runs"][0]["reasoning_tokens_per_problem"] == 700
    printed = " ".join(command(folder).split())
    assert "900 700 4.0" in printed
    assert "cot: replies cut off: 2 of 8. Raise --max-tokens, or lower --thinking." in printed


def test_different_graders_are_named(tmp_path, figures):
    a, b, c = (write_run(tmp_path / name, "R", program=name, grader=by) for name, by in zip("abc", "xxy", strict=True))
    assert figures(a, b)["cautions"] == []
    assert "different graders: a, b by x; c by y." in figures(a, b, c)["cautions"][0]
    assert "by an unrecorded one" in figures(a, write_run(tmp_path / "old", "R"))["cautions"][0]


def epochs(*problems):
    """A record for each answer of each problem. The right answer is 1."""
    return [
        {"index": index, "epoch": epoch, "problem": f"Problem {index}", "answer": answer}
        | {"outcome": "right" if answer == "1" else "wrong"}
        for index, answers in enumerate(problems)
        for epoch, answer in enumerate(answers)
    ]


def test_epochs_give_the_mean_pass_at_k_and_maj_at_k(tmp_path, figures, command):
    folder = write_run(tmp_path / "a", epochs("112", "122", "233"), n=3, epochs=3)
    (run,) = figures(folder)["runs"]
    assert (run["problems"], run["scored"], run["unfinished"], run["accuracy"]) == (3, 9, 0, pytest.approx(1 / 3))
    assert {each["k"]: each["accuracy"] for each in run["pass_at"]} == pytest.approx({2: 5 / 9, 3: 2 / 3})
    assert run["majority_at"][-1]["accuracy"] == pytest.approx(1 / 3)
    assert "cot 3 33.3% 66.7%" in " ".join(command(folder).split())


def test_epochs_and_duplicates_that_add_nothing_narrow_no_interval(tmp_path, figures):
    def intervals(name, copies, **header):
        runs = [epochs(*(answer * copies for answer in answers)) for answers in ("1122", "1112")]
        if not header:
            runs = [[record | {"index": n, "epoch": 0} for n, record in enumerate(run)] for run in runs]
        report = figures(*(write_run(tmp_path / f"{name}{n}", run, **header) for n, run in enumerate(runs)))
        return [*report["runs"][0]["interval"], *report["pairs"][0]["interval"]]

    once = pytest.approx(intervals("once", 1))
    assert intervals("duplicates", 5) == once
    assert intervals("epochs", 5, n=4, epochs=5) == once
    assert figures(tmp_path / "once0", tmp_path / "epochs0")["cautions"] == []


def test_coverage_and_calibration_count_the_guesses_that_were_held_back(tmp_path, figures):
    def guess(confidence, outcome):
        return {"confidence": confidence, "outcome": outcome, "answer": "1", "calibrated": True}

    held = {"confidence": 0.25, "outcome": "no_answer", "best_guess": "1", "best_guess_right": True}
    records = [guess(1, "right"), guess(0.75, "wrong"), guess(0.75, "right"), held, "N", "E"]
    sure, plain = figures(write_run(tmp_path / "a", records), write_run(tmp_path / "b", "R"))["runs"]
    found = sure["confidence"]
    assert (found["n"], found["abstained"], found["calibrated"], plain["confidence"]) == (4, 1, 3, None)
    curve = [[1, 1 / 6, 1], [0.75, 3 / 6, 2 / 3], [0.25, 4 / 6, 0.75]]
    assert [list(point.values()) for point in found["coverage"]] == curve
    assert found["error"] == pytest.approx((0 + 2 * 0.25 + 0.75) / 4)
    assert found["surer_half"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("against", "ticks"), [("tokens", ["100", "2,000"]), ("dollars", ["$0.001", "$0.02"])])
def test_a_folder_of_runs_is_drawn_with_one_line_a_program(tmp_path, command, against, ticks):
    for program, size in [("a", 20), ("a", 1), ("a", 5), ("b", 2), ("b", 10), ("alone", 3)]:
        records = [{"usage": {"prompt_tokens": 100 * size, "cost": size / 1000}}]
        write_run(tmp_path / "sweep" / f"{program}{size}", records, program=program, settings={"size": size})
    command(tmp_path / "sweep", "--svg", tmp_path / "plot.svg", "--against", against)
    picture = ElementTree.parse(tmp_path / "plot.svg")
    places = {text.text.strip(): text.get("x") for text in picture.iter(f"{SVG}text")}
    a, b = ([point.split(",")[0] for point in line.get("points").split()] for line in picture.iter(f"{SVG}polyline"))
    assert (len(a), len(b), [a[0], a[-1]]) == (3, 2, [places[tick] for tick in ticks])


def test_lines_whose_first_runs_are_ten_apart_differ_in_colour(tmp_path, command):
    runs = [("a", size) for size in range(10)] + [("b", 0), ("b", 1)]
    folders = [write_run(tmp_path / f"{name}{size}", "R", program=name, settings={"size": size}) for name, size in runs]
    command(*folders, "--svg", tmp_path / "plot.svg")
    assert len({line.get("stroke") for line in ElementTree.parse(tmp_path / "plot.svg").iter(f"{SVG}polyline")}) == 2


def test_dollars_need_a_price(tmp_path, command):
    folder = write_run(tmp_path / "a", "R")
    assert "known price" in command(folder, "--svg", tmp_path / "plot.svg", "--against", "dollars", code=2)
