import csv
import datetime
import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.data import load
from metareason.runtime.errors import InputError

HEADER = ("problem", "answer")
ROWS = [("What is 3 × 4, in £; and why?", "12"), ('Write "seven" with\nthree digits.', "007"), ("Half of 1?", "1/2")]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSONL = "".join(json.dumps(row) + "\n" for row in OBJECTS)


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets, style=None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if style:
        sheet["B2"].number_format = style
    book.save(data := io.BytesIO())
    return data.getvalue()


def parquet(columns, **options):
    pyarrow.parquet.write_table(pyarrow.table(columns), data := io.BytesIO(), **options)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name, **options)

    return read


def pairs(examples):
    return [(example.problem, example.answer) for example in examples]


SAME = {
    "plain.csv": table(),
    "semicolons.csv": table(delimiter=";"),
    "tabs.tsv": table(delimiter="\t"),
    "quoted.CSV": table(quoting=csv.QUOTE_ALL),
    "bom.csv": table().encode("utf-8-sig"),
    "utf16.txt": table(delimiter="\t").encode("utf-16"),
    "windows.csv": table().encode("cp1252"),
    "crlf.csv": table().replace("\n", "\r\n"),
    "no-break-spaces.csv": table().replace(" ", "\u00a0"),
    "empty-rows.csv": table([(), HEADER, ("", ""), *ROWS, (), (" ", "")]),
    "title.csv": "Problem set 3, with answers\n\n" + table(delimiter=";"),
    "names.csv": table([(" QUESTION ", " Solution"), *ROWS]),
    "joined.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "lines.jsonl": JSONL,
    "windows.jsonl": JSONL.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "plain.parquet": parquet({"Question": [row[0] for row in ROWS], "Answer": [row[1] for row in ROWS]}),
    "plain.xlsx": workbook([HEADER, *ROWS]),
    "title.xlsx": workbook([["Notes"]], [["Week 3"], [], (None, *HEADER), [], *((None, *row) for row in ROWS)]),
}


@pytest.mark.parametrize("name", SAME)
def test_how_a_file_was_saved_changes_nothing(read, name, caplog):
    assert pairs(read(name, SAME[name])) == ROWS
    assert not caplog.messages


@pytest.mark.parametrize(
    ("encoding", "problem"),
    [
        *(
            (encoding, problem)
            for encoding in ("utf-8", "utf-16", "cp1252")
            for problem in (
                "3 × 4",
                "What is ½ of 8?",
                "It is 20°C.",
                "A pen costs £2. How much are 3?",
                "Größe in m²?",
            )
        ),
        ("utf-8", "\x1b[1m2 + 2"),
        ("cp1251", "У Маши 3 яблока."),
        ("gbk", "求x的值"),
        ("big5", "小明有3個蘋果，吃了1個，還剩幾個？"),
        ("shift_jis", "りんごが3個あります。残りは何個ですか？"),
        ("euc_kr", "2 더하기 2는?"),
        ("cp1253", "Πόσο κάνει δύο και δύο;"),
    ],
)
def test_the_encoding_of_a_short_file_is_detected(read, encoding, problem):
    assert pairs(read("a.csv", table([HEADER, (problem, 4)]).encode(encoding))) == [(problem, "4")]


def test_the_first_accent_may_come_late(read):
    assert read("a.csv", table([HEADER, *[("a " * 50_000, 1)] * 3, ("Größe?", 2)]))[-1].problem == "Größe?"


def test_spaces_may_come_before_a_quotation_mark(read):
    assert pairs(read("a.csv", 'answer, problem\n1, "a, ""b"", "\n  "2",c\n')) == [('a, "b",', "1"), ("c", "2")]


CELL = st.text("ab1 ,;|\t\"'\n", max_size=12).map(lambda text: f"x{text}x")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(CELL, CELL), min_size=1, max_size=3),
    extra=st.sampled_from(["", "id", "Notes, if any", "teacher's note", 'the "key"']),
    place=st.integers(0, 2),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_the_delimiter_is_found_whatever_the_cells_hold(tmp_path_factory, rows, extra, place, delimiter, quoting):
    lines = [(*row[:place], extra, *row[place:]) for row in (HEADER, *rows)]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(table(lines, delimiter=delimiter, quoting=quoting))
    assert pairs(load(path)) == rows


@pytest.mark.parametrize(
    ("cell", "answer"),
    [
        ("1.50", "1.50"),
        ("NA", "NA"),
        ("3 + 4 = 7\n#### 7", "7"),
        (r"First \boxed{1}, then \boxed{\frac{1}{2}}.", r"\frac{1}{2}"),
        ("#### Step 1\nAdd, to get \\boxed{9}.", "9"),
    ],
)
def test_an_answer_is_bare_or_marked(read, cell, answer):
    assert read("a.csv", table([HEADER, ("?", cell)]))[0].answer == answer


@pytest.mark.parametrize("number", ["0", "1.50", "1e3", "12345678901234567890123"])
def test_json_numbers_stay_as_spelled(read, number):
    assert read("a.jsonl", f'{{"problem": "?", "answer": {number}}}')[0].answer == number


@pytest.mark.parametrize(
    ("value", "style", "answer"),
    [(0, "General", "0"), (7, "000", "007"), (0.1 + 0.2, "0.0", "0.3"), (1 / 3, "# ?/?", "1/3"), (0.25, "0%", "25%")],
)
def test_spreadsheet_numbers_read_as_their_author_meant(read, value, style, answer):
    assert read("a.xlsx", workbook([HEADER, ("?", value)], style=style))[0].answer == answer


def test_parquet_floats_gain_no_digits(read):
    columns = {"problem": ["a", "b", "c"], "answer": pyarrow.array([0.1, 4, float("nan")], "float32")}
    assert [example.answer for example in read("a.parquet", parquet(columns))] == ["0.1", "4", None]


def test_options_name_other_columns(read):
    text = "Quiz\nAufgabe;Ergebnis;answer\n1 + 1?;2;no\n"
    assert pairs(read("a.csv", text, problem_column="aufgabe", answer_column="Ergebnis")) == [("1 + 1?", "2")]


def test_optional_columns_are_kept(read):
    (example,) = read("a.csv", "ID,problem,answer,solution,type,level\nq7,?,2,Add.,Algebra,Level 3\n")
    assert dict(example.labels()) == {"id": "q7", "answer": "2", "solution": "Add.", "subject": "Algebra", "level": "3"}


def test_repeated_ids_give_way_to_positions(read):
    assert [example.id for example in read("a.csv", "id,problem\nx,a\nx,b\n")] == ["1", "2"]


def test_a_file_without_answers_loads(read):
    assert pairs(read("a.csv", "problem\nAdd 1, 2 and 3.\n")) == [("Add 1, 2 and 3.", None)]


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("a.csv", "problem,result\na,1\n", "--answer-column"),
        ("a.csv", "problem,Context,empty,answer\na,b,,1\n", "does not see 'context'. To show it a column, add --cont"),
        ("a.csv", "problem,answer\na,N/A\n", "line 2: the answer looks like a placeholder"),
        ("a.csv", "problem,answer\na,(7)\n", "line 2: if the answer is a negative number"),
        ("a.csv", "problem,answer\na,1.5\nb,2\nRazem,3.5\n", "line 4: the answer is the sum of those above"),
        ("a.csv", "problem,answer\na,1\nb,\n", "line 3: there is no answer"),
        ("a.csv", "problem,solution\na," + "Add. " * 50, "line 2: the answer looks like a whole solution"),
        ("a.jsonl", r'{"problem": "?", "answer": "\frac{1}{2}"}', "line 1: a LaTeX command has lost its backslash"),
        ("a.jsonl", r'{"problem": "?", "answer": "So \boxed{2}"}', "line 1: a LaTeX command has lost its backslash"),
    ],
)
def test_a_doubtful_row_is_named(read, caplog, name, content, warning):
    read(name, content)
    assert warning in caplog.text


BAD = {
    "empty.csv": ("", "is empty"),
    "header-only.csv": ("problem,answer\n", "has no problems"),
    "no-header.csv": ("a,b\n1,2\n", "has no header.*--problem-column"),
    "two-delimiters.csv": ("a;b,problem,answer\n1,2,3\n", "has no header.*only one kind of delimiter"),
    "no-column.csv": ("text,answer\na,1\n", "no column named problem or question, only 'text', 'answer'"),
    "no-problem.csv": ('Title\nproblem,answer\n"a\nb",1\n,2\n', "line 5 has no 'problem'"),
    "extra-cell.csv": ("problem,answer\nAdd 1, 2,3\n", "line 2 has 3 cells"),
    "open-quote.csv": ('problem,answer\n"a,1\nb,2\n', "line 2: .*quotation mark"),
    "twice.csv": ("problem,answer,Answer\na,1,2\n", "line 2: 'answer' is there twice"),
    "open-box.csv": ("problem,answer\na,\\boxed{1\n", "line 2: .*no complete answer"),
    "cut.jsonl": (JSONL[:-9], "line 3: .*not valid"),
    "lists.jsonl": ('{"problem": "a", "answer": [[1]]}', "line 1: 'answer' must be text or a number"),
    "object.jsonl": ('{"problem": "a", "answer": {"value": 1}}', "line 1: 'answer' is an object.*dot.*'value'"),
    "surrogate.jsonl": (r'{"problem": "\ud83d"}', "half of a Unicode character"),
    "strings.json": ('["a"]', "item 1 is not an object"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "date.xlsx": (workbook([HEADER, ("?", datetime.date(2025, 1, 2))]), "row 2: 'answer' is stored as a date"),
    "formula.xlsx": (workbook([HEADER, ("?", "=1+1")]), "row 2: .*never calculated"),
    "error.xlsx": (workbook([HEADER, ("?", "#DIV/0!")]), "row 2: .*#DIV/0!"),
    "error.csv": ("problem,answer\na,#DIV/0!\n", "line 2: 'answer' holds the error #DIV/0!"),
    "error.jsonl": ('{"problem": "#REF!"}', "line 1: 'problem' holds the error #REF!"),
    "tolerance.csv": ("problem,answer,tolerance\na,1,close\n", "line 2: The tolerance 'close' cannot be read"),
    "text.xlsx": ("text", "not a readable xlsx"),
    "text.parquet": ("text", "not a readable Parquet"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-20], "cannot be read"),
    "other.docx": ("text", "not of a known kind"),
    "long.csv": ("problem\n" + "a\n" * 100_001, "limit of 100,000 rows"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_cause(read, name):
    content, message = BAD[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, content)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(InputError, match="limit of 100 MB"):
        load(tmp_path / "big.csv")


@pytest.mark.parametrize("kind", ["text", "list", "prefixes", "numbers"])
def test_a_small_parquet_file_that_unpacks_past_the_limit_is_refused(read, kind):
    texts = pyarrow.DictionaryArray.from_arrays([0] * 50_000, ["x" * 100_000])  # 5 GB.
    options = {"store_schema": False, "compression": "zstd"}
    if kind == "list":
        texts = pyarrow.ListArray.from_arrays([0, len(texts)], texts)
    if kind == "prefixes":
        texts = pyarrow.chunked_array([pyarrow.array(["x" * 100_000] * 10)] * 110)
        options |= {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    if kind == "numbers":
        texts = pyarrow.ListArray.from_arrays([0, 13_000_000], pyarrow.repeat(True, 13_000_000))
    content = parquet({"problem": texts}, **options)
    assert len(content) < 100_000
    with pytest.raises(InputError, match="limit of 100 MB"):
        read("a.parquet", content)


@pytest.mark.parametrize(
    ("delimiter", "written", "answers", "warning"),
    [
        (";", "0,5 1.502,5 -2,25% 7 (1,2)", "0.5 1502.5 -2.25% 7 (1,2)", "line 2: '0,5' is read as 0.5"),
        (";", "1.502 1,502 0,125", "1502 1.502 0.125", "line 4: '0,125' is read as 0.125"),
        (";", "7 1.502", "7 1.502", "line 3: the answer '1.502' is taken as it stands"),
        (";", "0.5 2,3", "0.5 2,3", "line 3: the answer '2,3' is taken as it stands"),
        (";", "0.5 1.502", "0.5 1.502", ""),
        (",", "2,3 1,502 1.502", "2,3 1,502 1.502", ""),
        ("\t", "1.502,5", "1.502,5", "line 2: the answer '1.502,5' is taken as it stands"),
    ],
)
def test_a_decimal_comma_is_read_or_named(read, caplog, delimiter, written, answers, warning):
    text = table([HEADER, *(("?", answer) for answer in written.split())], delimiter=delimiter)
    assert [example.answer for example in read("a.csv", text)] == answers.split()
    assert warning in caplog.text
    assert len(caplog.messages) == bool(warning)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(number=st.decimals(-(10**9), 10**9, places=3), group=st.sampled_from(["", ".", " ", "\u00a0", "'"]))
def test_any_number_with_a_decimal_comma_keeps_its_value(tmp_path_factory, number, group):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    written = f"{number:,f}".translate({ord(","): group, ord("."): ","})
    path.write_text(f"problem;answer\na;0,5\nb;{written}\n", "utf-8")
    assert load(path)[1].answer == f"{number:f}"


@pytest.mark.parametrize("foot", [("", "Total", 19), ("TOTAL:", "", "=SUM(C2:C4)"), ("Summe", 3, "1.019,5")])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_row_of_totals_is_left_out_and_named(read, caplog, name, foot):
    rows = [("id", *HEADER), *(("", *row) for row in ROWS), foot]
    assert pairs(read(name, table(rows) if name == "a.csv" else workbook(rows))) == ROWS
    assert "looks like a row of totals" in caplog.text


def test_a_code_fence_is_no_problem(read):
    assert pairs(read("a.csv", f"```csv\n{table()}```\n")) == ROWS


def test_a_problem_about_a_total_is_kept(read):
    rows = [("Sum", "2 + 3", "5"), ("", "Total of 3 and 4?", "7"), ("Count", "5!", "120")]
    assert len(read("a.csv", table([("topic", *HEADER), *rows]))) == 3


@pytest.mark.parametrize("cell", ["A500", "B500", "Z1", "Z3", "XFD20000"])
def test_a_stray_cell_changes_nothing(read, caplog, cell):
    book = openpyxl.load_workbook(io.BytesIO(SAME["plain.xlsx"]))
    book.worksheets[1][cell] = "checked"
    book.save(data := io.BytesIO())
    assert pairs(read("a.xlsx", data.getvalue())) == ROWS
    assert ("'checked'" in caplog.text) == (cell in ("A500", "B500", "Z1"))


def test_problems_after_a_long_gap_are_kept(read):
    assert pairs(read("a.xlsx", workbook([HEADER, ROWS[0], *[()] * 50, *ROWS[1:]]))) == ROWS


def test_context_columns_come_before_the_problem(read, caplog):
    rows = [
        ("problem", "Unit price", "Day", "answer"),
        ("Cost of 2?", 1.5, datetime.date(2025, 1, 2), 3),
        ("b", "", "", 1),
    ]
    examples = read("a.xlsx", workbook(rows), context_columns=["day", "unit price"])
    assert pairs(examples) == [("Day: 2025-01-02\nUnit price: 1.5\n\nCost of 2?", "3"), ("b", "1")]
    assert not caplog.messages


@pytest.mark.parametrize(("column", "message"), [("Answer", "both the context and the answer"), ("x", "no column")])
def test_the_context_is_neither_the_answer_nor_missing(read, column, message):
    with pytest.raises(InputError, match=message):
        read("a.csv", table(), context_columns=[column])


def merged(rows, *ranges):
    book = openpyxl.load_workbook(io.BytesIO(workbook(rows)))
    for cells in ranges:
        book.worksheets[1].merge_cells(cells)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_a_merged_cell_belongs_to_each_of_its_rows(read):
    rows = [["Week 3"], ("Story", None, *HEADER), ("Ann has 3.", None, "a", 1)]
    rows += [(None, None, problem, 1) for problem in ("b", "Subtotal", "c", "d")]
    examples = read("a.xlsx", merged(rows, "A3:B6"), context_columns=["story"])
    assert [example.problem for example in examples] == [*(f"Story: Ann has 3.\n\n{x}" for x in "abc"), "d"]


def test_a_tall_header_or_problem_is_read_once(read):
    rows = [HEADER, (), ("a", 1), (), (), ("b", 2)]
    assert pairs(read("a.xlsx", merged(rows, "A1:A2", "B1:B2", "A3:A5", "B3:B5"))) == [("a", "1"), ("b", "2")]


def test_a_column_sets_each_rows_tolerance(read, caplog):
    text = "problem;answer;Tolerance\na;3,14;0,01\nb;3,14;1%\nc;3,14;1 dp\nd;3,14;\n"
    examples = read("a.csv", text)
    grades = [[example.task.grade(example.answer, given).value for given in ("3.141", "3.17")] for example in examples]
    assert grades == [["right", "wrong"], ["right", "right"], ["right", "wrong"], ["wrong", "wrong"]]
    assert "does not see" not in caplog.text
    assert not any(example.task.tolerance for example in read("a.csv", text, context_columns=["tolerance"]))


def test_a_named_column_must_exist(read):
    with pytest.raises(InputError, match="no column named 'gold'"):
        read("a.csv", table(), answer_column="gold")
