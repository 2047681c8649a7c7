"""The layouts in which data sets are published: options, chats, lists of answers and objects."""

import json

import numpy
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.data import load
from metareason.data.nested import structured
from metareason.runtime.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(*rows, **options):
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return load(tmp_path / "a.jsonl", **options)

    return read


@pytest.fixture(params=["jsonl", "parquet", "csv", "csv from parquet", "xlsx"])
def read_any(request, read, tmp_path):
    """Reads rows that pandas has saved. From Parquet it gets arrays, which it prints without commas."""

    def read_saved(*rows, **options):
        frame, path = pandas.DataFrame(rows), tmp_path / f"a.{request.param.split()[0]}"
        if request.param == "csv from parquet":
            frame.to_parquet(tmp_path / "a.parquet")
            frame = pandas.read_parquet(tmp_path / "a.parquet")
        {".parquet": frame.to_parquet, ".csv": frame.to_csv, ".xlsx": frame.to_excel}[path.suffix](path, index=False)
        return load(path, **options)

    return read if request.param == "jsonl" else read_saved


def answers(examples):
    return [example.answer for example in examples]


def questions(*golds, choices=("5", "1", "2")):
    return [{"question": "Which?", "choices": list(choices), "answer": gold} for gold in golds]


def grade(example, answer):
    return example.task.grade(example.answer, answer).value


@pytest.mark.parametrize(
    "layout",
    [
        {"choices": ["it's 4", "5"], "answer": "B"},
        {"options": ["A)it's 4", "B)5"], "answer": "(b)"},
        {"options": {"A": "it's 4", "B": "5"}, "answer": "5"},
        {"choices": {"text": ["it's 4", "5"], "label": ["A", "B"]}, "answerKey": "B"},
        {"choices": [{"label": "A", "text": "it's 4"}, {"label": "B", "text": "5"}], "answer": "B. 5"},
        {"A": "it's 4", "B": 5, "C": None, "answer": "B"},
        {"Option 1": "it's 4", "Option 2": "5", "answer": 2},
    ],
)
def test_options_make_a_choice_task(read_any, layout, caplog):
    (example,) = read_any({"question": "Which?", **layout})
    assert (example.problem, example.answer) == ("Which?\n(A) it's 4\n(B) 5", "B")
    assert [grade(example, answer) for answer in ("B", "5", "A")] == ["right", "right", "wrong"]
    assert "does not see" not in caplog.text


@pytest.mark.parametrize(
    ("golds", "kind", "labels"),
    [
        ((0, 2, None), None, ["A", "C", None]),
        ((3, 1.0), None, ["C", "A"]),
        (("0.0E+00", "2.0E+00"), None, ["A", "C"]),
        ((5, 1), None, ["A", "B"]),
        ((1, 2), "index0", ["B", "C"]),
        ((1, 2), "index1", ["A", "B"]),
        ((1,), "text", ["B"]),
    ],
)
def test_the_whole_file_settles_what_a_number_means(read, golds, kind, labels):
    assert answers(read(*questions(*golds), answer_kind=kind)) == labels


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (questions(1, 2, choices="xyz"), "line 1: .*from 0 or .*from 1.*--answer-kind index0 or --answer-kind index1"),
        (questions(3, choices=(3, 4, 5)), "--answer-kind index1 or --answer-kind text"),
        (questions("A", choices="BA"), "--answer-kind label or --answer-kind text"),
        (questions(0, 1, 3), "line 3: .*'3'.*names none of the options"),
        (questions("A", "D"), "line 2: .*'D'.*names none"),
        ([*questions("A"), {"question": "?", "choices": "x or y"}], "line 2: 'choices' must be a list"),
        ([{"question": "?", "choices": {"text": ["x", "y"], "label": ["A", "A"]}}], "a label of its own"),
    ],
)
def test_an_unclear_choice_is_refused(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(*rows)


def test_options_keep_their_own_labels(read):
    (example,) = read({"question": "?", "choices": {"text": ["x", "y"], "label": ["1", "2"]}, "answer": 1})
    assert (example.problem, example.answer) == ("?\n(1) x\n(2) y", "1")


def test_what_only_looks_like_options_is_left_alone(read_any):
    row = {"question": "Add a and b.", "a": 1, "b": 2, "options": "no calculator", "answer": 3}
    assert [(example.problem, example.task.kind) for example in read_any(row)] == [("Add a and b.", "math")]


def test_a_row_without_options_is_an_open_question(read_any):
    examples = read_any(*questions("A"), *questions("7", choices=()))
    assert [(example.task.kind, example.answer) for example in examples] == [("choice", "A"), ("math", "7")]


def test_options_that_were_named_as_context_stay_so_unless_the_answers_point_into_them(read):
    rows = [questions(gold, choices=("red", "blue"))[0] for gold in ("red", 0)]
    problems = [read(row, context_columns=["choices"])[0].problem for row in rows]
    assert problems == ['choices: ["red", "blue"]\n\nWhich?', "Which?\n(A) red\n(B) blue"]


def chat(**turns):
    return [{"role": role.strip("_"), "content": content} for role, content in turns.items()]


@pytest.mark.parametrize("options", [{}, {"problem_column": "prompt", "answer_column": "reward_model.ground_truth"}])
def test_a_chat_is_the_problem_and_an_object_holds_the_answer(read_any, options, caplog):
    row = {"prompt": chat(system="Be brief.", user="What's 6 * 7?\nSay.", assistant="It is 42.")}
    row |= {"reward_model": {"ground_truth": "42", "style": "rule"}, "extra_info": {"answer": "#### 42"}}
    (example,) = read_any(row, **options)
    assert (example.problem, example.answer) == ("Be brief.\n\nWhat's 6 * 7?\nSay.", "42")
    assert "does not see 'reward_model.style'. To show" in caplog.text


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        (chat(user="a", assistant="b", user_="c", assistant_="d", tool="e"), "User: a\n\nAssistant: b\n\nUser: c"),
        (chat(user=[{"type": "text", "text": "a"}]), "a"),
        ([{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}], "a"),
    ],
)
def test_a_chat_ends_at_its_last_question(read, messages, problem):
    assert read({"messages": messages})[0].problem == problem


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        (chat(assistant="4"), "no message from the user"),
        (chat(system="Be brief.", user=""), "has no 'messages'"),
        (chat(user=[{"type": "image_url", "image_url": "a.png"}]), "not text"),
    ],
)
def test_a_chat_that_asks_nothing_readable_is_refused(read, messages, message):
    with pytest.raises(InputError, match=f"line 1.*{message}"):
        read({"messages": messages})


def test_a_prompt_above_a_table_is_not_its_header(read, tmp_path):
    (tmp_path / "a.csv").write_text("Prompt,Be brief\nproblem,answer\na,1\n")
    assert answers(load(tmp_path / "a.csv")) == ["1"]
    assert answers(read({"prompt": "Be brief", "rows": [{"problem": "a", "answer": 1}]})) == ["1"]


def test_a_dotted_name_must_exist_and_may_be_context(read):
    row = {"problem": "?", "meta": {"Unit": {"name": "m"}, "gold": 1}}
    (example,) = read(row, answer_column="meta.gold", context_columns=["meta.unit.name"])
    assert (example.problem, example.answer) == ("meta.unit.name: m\n\n?", "1")
    with pytest.raises(InputError, match=r"no column named 'meta\.gild'.*'meta\.gold'"):
        read(row, answer_column="meta.gild")


def test_a_list_of_answers_is_read(read_any, caplog):
    rows = [
        {"question": "?", "solution": ["Halve it."], "final_answer": gold}
        for gold in ([r"$\frac{3}{2}$"], ["$2$", "$3$"])
    ]
    one, both = read_any(*rows)
    assert [grade(one, "1.5"), grade(both, "2, 3"), grade(both, "3")] == ["right", "right", "wrong"]
    assert one.solution == "Halve it."
    assert "right only if it gives every item (1 of 2 rows)" in caplog.text


@pytest.mark.parametrize("gold", ["[1, 2]", "[0.5]", "{1, 2}", "['a"])
def test_a_text_in_brackets_stays_as_it_is(read, gold):
    assert answers(read({"problem": gold, "answer": gold})) == [gold]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(texts=st.lists(st.text("a1 ,'\"\\\n[]{}()é", max_size=40) | st.just("array(, dtype=x)"), max_size=4))
def test_any_list_of_texts_comes_back_as_it_was_printed(texts):
    array = numpy.array(texts, dtype=object)
    assert [structured(text) for text in (json.dumps(texts), str(texts), str(array))] == [texts] * 3
    assert structured(str({"text": array})) == {"text": texts}


@pytest.mark.parametrize(
    "solution",
    [
        r"The roots are \boxed{2} and \boxed{3}",
        r"So $x = \boxed{2}$ or $x = \boxed{3}$.",
        r"The sum is \boxed{5}. The roots are $\boxed{2}, \boxed{3}$.",
        r"Factor. #### \boxed{2}, \boxed{3}",
    ],
)
def test_boxes_that_belong_together_are_one_answer(read, solution):
    (example,) = read({"problem": "?", "solution": solution})
    assert [grade(example, answer) for answer in ("2, 3", "3, 2", "3")] == ["right", "right", "wrong"]


def test_a_list_that_is_asked_for_may_be_boxed_case_by_case(read):
    cases = r"If x > 0, we get \boxed{2}. Otherwise the sign changes, and we get \boxed{-3}."
    problem = "Enter all solutions, separated by commas."
    rows = [{"problem": problem, "solution": text} for text in (cases, cases + r" In all: \boxed{-3, 2}")]
    assert answers(read(*rows)) == ["2, -3", "-3, 2"]


@pytest.mark.parametrize(
    ("solution", "gold"),
    [(r"\boxed{0.5} or \boxed{1/2}", "1/2"), (r"\boxed{7}. Or again, \boxed{7}", "7"), (r"It is \boxed{25}\%", "25")],
)
def test_one_value_is_read_from_its_last_box(read, solution, gold):
    assert answers(read({"problem": "?", "solution": solution})) == [gold]


@pytest.mark.parametrize(
    ("columns", "gold", "offered"),
    [
        ({"equation": "1+1", "final_answer": 2}, "2", "final_answer"),
        ({"equation": "1+1", "Gold value": 2}, None, "'gold value'"),
        ({"equation": "1+1"}, None, "equation"),
        ({"solution": r"\boxed{2}", "final_answer": "two"}, "2", "final_answer"),
    ],
)
def test_a_likely_answer_is_offered_as_the_answer_and_never_as_context(read, caplog, columns, gold, offered):
    assert answers(read({"question": "?", **columns})) == [gold]
    assert f"--answer-column {offered}" in caplog.text
    assert "--context-column" not in caplog.text
