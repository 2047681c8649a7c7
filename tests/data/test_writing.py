import csv
import datetime
import json
import os
import re
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table

from metareason.data.cells import as_text
from metareason.data.tables import read_table
from metareason.data.writing import write_table
from metareason.runtime.errors import InputError, MetareasonError

FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "jsonl.gz"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def extend(tmp_path):
    def extend(source, out, text=None, **columns):
        if text is not None:
            (tmp_path / source).write_bytes(text.encode())
        write_table(read_table(tmp_path / source, ["problem"]), tmp_path / out, columns)
        return tmp_path / out

    return extend


def cells(path):
    return [[(name, as_text(value)) for name, value in row.own] for row in read_table(path, ["problem"]).rows]


@pytest.mark.parametrize("first", FORMATS)
@pytest.mark.parametrize("second", FORMATS)
def test_any_format_becomes_any_other(extend, first, second):
    extend("a.csv", f"b.{first}", 'Code,Problem\n007,"Größe, in\n""m""?"\n 1.50,b\n', answer=["1/2", None])
    out = extend(f"b.{first}", f"c.{second}", answer=["3", "4"], confidence=[0.5, None])
    names = ["Code", "Problem", "answer", "answer_2", "confidence"]
    rows = [["007", 'Größe, in\n"m"?', "1/2", "3", "0.5"], [" 1.50", "b", "", "4", ""]]
    assert cells(out) == [list(zip(names, row, strict=True)) for row in rows]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(texts=st.lists(st.text("aé1 ,;|\t\"'\n<&=", max_size=8).map("x{}".format), min_size=1, max_size=3))
def test_any_text_comes_back(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "texts.json"
    path.write_text(json.dumps([{"problem": text} for text in texts]))
    for ending in ("csv", "xlsx", "jsonl"):
        write_table(read_table(path, ["problem"]), path.with_suffix(f".{ending}"), {"copy": texts})
        assert cells(path.with_suffix(f".{ending}")) == [[("problem", text), ("copy", text)] for text in texts]


def test_a_csv_file_keeps_its_layout(extend):
    text = "Week 3\nproblem;;cost;cost\na;x;0,5;1\n\nb;;2;3\nTotal;;2,5;4\n"
    out = extend("a.csv", "b.csv", text, confidence=[0.25, 1.0])
    lines = ["Week 3", "problem;;cost;cost;confidence", "a;x;0,5;1;0,25", ";;;;", "b;;2;3;1,0", "Total;;2,5;4;", ""]
    assert out.read_bytes() == "\r\n".join(lines).encode("utf-8-sig")


def test_a_quoted_cell_that_ends_in_a_space_leaves_other_cells_their_indents(extend):
    out = extend("a.csv", "b.jsonl", 'problem,code\n"1, 2, ",    pass\n', answer=["3"])
    assert json.loads(out.read_text()) == {"problem": "1, 2, ", "code": "    pass", "answer": "3"}


def test_columns_without_a_name_of_their_own_are_kept(extend):
    out = extend("a.csv", "b.jsonl", "problem,,n,n\na,x,1,2\n", answer=["3"])
    assert json.loads(out.read_text()) == {"problem": "a", "column_2": "x", "n": "1", "n_2": "2", "answer": "3"}


def test_json_keeps_its_values_as_spelled(extend):
    lines = ['{"n": 1.50, "problem": "é", "deep": {"a": [1e3, null, true]}', '{"problem": ""', '{"problem": "b"']
    out = extend("a.jsonl", "b.jsonl", "}\n".join(lines) + "}", answer=["1", "\ud83d"])
    ends = ['"1"', "null", r'"\ud83d"']
    assert out.read_text("utf-8").splitlines() == [f'{a}, "answer": {b}}}' for a, b in zip(lines, ends, strict=True)]


def test_parquet_keeps_its_types(extend):
    own = pyarrow.table({"problem": ["a", None], "n": pyarrow.array([0.1, None], "float32"), "tags": [[1], None]})
    pyarrow.parquet.write_table(own, "a.parquet")
    written = pyarrow.parquet.read_table(extend("a.parquet", "b.parquet", answer=["1"]))
    assert written.drop_columns("answer") == own
    assert written["answer"].to_pylist() == ["1", None]


def test_no_text_becomes_a_formula(extend):
    text = "problem,phone\n=1+1,+44 20\n-cmd|x,-3\n"
    with extend("a.csv", "b.csv", text, answer=["-x", "-4"]).open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "+44 20", "'-x"], ["'-cmd|x", "-3", "-4"]]
    extend("a.csv", "b.xlsx", answer=["=A1", "#N/A"])
    sheet = openpyxl.load_workbook(extend("b.xlsx", "c.xlsx", working=["=A1", "@x"])).active
    assert [cell.value for cell in sheet[2]] == ["=1+1", "+44 20", "=A1", "=A1"]
    assert {cell.data_type for row in sheet for cell in row} == {"s"}


def test_a_cell_holds_only_what_excel_can(extend, caplog):
    out = extend(
        "a.jsonl", "b.xlsx", '{"problem": "a", "n": 12345678901234567890}', working=["\x1b" + "😀" * 20_000 + "!"]
    )
    _, number, working = (cell.value for cell in openpyxl.load_workbook(out).active[2])
    assert number == "12345678901234567890"
    assert (working[:2], working[-2:]) == ("\ufffd😀", "😀!")
    assert 32_700 < len(working.encode("utf-16-le")) // 2 <= 32_767
    assert "row 2: a text is too long" in caplog.text


def test_a_workbook_keeps_all_that_it_had(extend):
    book = openpyxl.Workbook()
    book.active["A1"] = "Notes"
    sheet = book.create_sheet("Sums")
    for row in [["Week 3"], ["problem", "due", "n"], ["a", datetime.date(2025, 1, 2), "=1+1"], [], ["b", None, 3]]:
        sheet.append(row)
    sheet["C2"].font, sheet["H3"] = Font(bold=True), "a note"
    sheet.add_table(Table(displayName="Sums", ref="A2:C5"))
    chart = BarChart()
    chart.add_data(Reference(sheet, range_string="Sums!C3:C5"))
    sheet.add_chart(chart)
    book.save("a.xlsx")
    out = extend("a.xlsx", "b.xlsx", answer=["007", "2"], confidence=[0.5, None])
    sheet = openpyxl.load_workbook(out)["Sums"]
    assert [cell.value for cell in sheet[3]][2:] == ["=1+1", "007", 0.5, None, None, "a note"]
    assert (sheet["D2"].value, sheet["D2"].font.bold, sheet["D5"].value) == ("answer", True, "2")
    assert sheet.tables["Sums"].ref == sheet.tables["Sums"].autoFilter.ref == "A2:E5"
    assert sheet.tables["Sums"].column_names == ["problem", "due", "n", "answer", "confidence"]
    with zipfile.ZipFile("a.xlsx") as before, zipfile.ZipFile(out) as after:
        changed = [name for name in before.namelist() if before.read(name) != after.read(name)]
    assert sorted(changed) == ["xl/tables/table1.xml", "xl/worksheets/sheet2.xml"]


def two_problems():
    sheet = openpyxl.Workbook().active
    for row in [["id", "problem"], [1, "a"], [2, "b"]]:
        sheet.append(row)
    return sheet


def edit_sheet(path, edit):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, edit(content.decode()) if name.endswith("sheet1.xml") else content)


IN_USE = {
    "merged questions": (lambda sheet: sheet.merge_cells("B2:E2"), "F"),
    "a merged header": (lambda sheet: sheet.merge_cells("B1:D1"), "E"),
    "an array's cells": (lambda sheet: sheet.cell(2, 3, ArrayFormula("C2:E2", "=A2:A4")), "F"),
    "a note": (lambda sheet: sheet.cell(3, 8, "checked"), "I"),
    "a comment": (lambda sheet: setattr(sheet["C2"], "comment", Comment("Hm", "Ann")), "D"),
    "a drop-down list": (lambda sheet: sheet.add_data_validation(DataValidation("list", '"a,b"', sqref="D2:D99")), "E"),
    "hidden columns": (lambda sheet: sheet.column_dimensions.group("C", "D", hidden=True), "E"),
    "a chart": (lambda sheet: sheet.add_chart(BarChart(), "C2"), "L"),
    "a chart below": (lambda sheet: sheet.add_chart(BarChart(), "C9"), "C"),
    "a format": (lambda sheet: setattr(sheet["C2"], "font", Font(bold=True)), "C"),
    "the last column": (lambda sheet: sheet.cell(2, 16_384, "x"), "C"),
    "all hidden": (lambda sheet: sheet.column_dimensions.group("C", "XFD", hidden=True), "C"),
}


@pytest.mark.parametrize("name", IN_USE)
def test_new_columns_go_beyond_all_that_is_in_use(extend, name):
    use, column = IN_USE[name]
    use(sheet := two_problems())
    sheet.parent.save("a.xlsx")
    sheet = openpyxl.load_workbook(extend("a.xlsx", "b.xlsx", answer=["1", "2"])).active
    assert [cell.value for cell in sheet[column][:3]] == ["answer", "1", "2"]
    assert not sheet.column_dimensions[column].hidden


def test_formulas_that_give_nothing_are_kept(extend):
    sheet = two_problems()
    sheet["C2"] = sheet["D1"] = '=""'
    sheet.parent.save("a.xlsx")
    edit_sheet("a.xlsx", lambda xml: xml.replace("><f>", ' t="str"><f>'))
    sheet = openpyxl.load_workbook(extend("a.xlsx", "b.xlsx", answer=["1", "2"])).active
    assert list(sheet.values)[:2] == [("id", "problem", None, '=""', "answer"), (1, "a", '=""', None, "1")]


def test_a_sheet_may_have_a_prefix_and_no_coordinates(extend):
    two_problems().parent.save("a.xlsx")
    edit_sheet("a.xlsx", lambda xml: re.sub(r' r="\w+"', "", re.sub("(</?)", r"\1x:", xml).replace("xmlns", "xmlns:x")))
    sheet = openpyxl.load_workbook(extend("a.xlsx", "b.xlsx", right=[True, None], n=[1, 0.5])).active
    assert list(sheet.values) == [("id", "problem", "right", "n"), (1, "a", True, 1), (2, "b", None, 0.5)]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_input_is_never_overwritten(extend, tmp_path, link):
    (tmp_path / "a.csv").write_text("problem\na\n")
    if link:
        link("a.csv", "b.csv")
    with pytest.raises(InputError, match="is the input file"):
        extend("a.csv", "b.csv" if link else "a.csv", answer=["1"])
    assert (tmp_path / "a.csv").read_text() == "problem\na\n"


def test_a_failed_write_leaves_the_old_file(extend, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = extend("a.csv", "b.csv", "problem\na\n", answer=["1"]).read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MetareasonError, match="No space left"):
        extend("a.csv", "b.csv", answer=["2"])
    assert (tmp_path / "b.csv").read_bytes() == before
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_an_input_that_is_sorted_meanwhile_does_not_move_the_answers(extend, tmp_path, ending):
    source, out = extend("a.csv", f"in.{ending}", "problem\nb\na\n", n=[1, 2]), tmp_path / f"out.{ending}"
    table = read_table(source, ["problem"])
    extend("a.csv", source.name, "problem\na\nb\n", n=[2, 1])
    write_table(table, out, {"answer": ["B", "A"]})
    rows = read_table(out, ["problem"]).rows
    assert [(row.cells["problem"], row.cells["answer"]) for row in rows] == [("b", "B"), ("a", "A")]
