import csv
import datetime
import json
import random
from typing import Literal

import dspy
import openpyxl
import pyarrow
import pyarrow.parquet
import pydantic
import pytest
from pydantic.fields import FieldInfo

from metareason import InputError
from metareason.data import load
from metareason.data.cells import as_text
from metareason.data.fields import Fields
from metareason.data.values import FieldType


class Item(pydantic.BaseModel):
    name: str
    count: int


class Invoice(dspy.Signature):
    order_code: str = dspy.InputField()
    is_urgent: bool = dspy.InputField()
    items: list[Item] = dspy.InputField()
    copies: int = dspy.InputField(default=1)
    stated_total: float = dspy.OutputField()
    team: Literal["billing", "tech"] = dspy.OutputField()
    due: datetime.date | None = dspy.OutputField()


def fields(signature):
    signature = dspy.ensure_signature(signature)
    return Fields(signature.input_fields, signature.output_fields, takes_one_text=True)


def from_csv(tmp_path, text, signature, **options):
    (path := tmp_path / "t.csv").write_text(text)
    return [{**example} for example in load(path, fields=fields(signature), **options)]


HEADER = [" Order Code", "isUrgent?", "ITEMS", "Copies", "Stated-total", "Team", "Due"]
ROWS = [
    ["007", True, [{"name": "1.10", "count": 3}], None, 1502.5, "Billing", datetime.date(2024, 1, 2)],
    ["1/2", False, [], 2, -4.0, "tech", None],
]


@pytest.mark.parametrize("kind", ["csv", "xlsx", "jsonl", "parquet"])
def test_columns_are_matched_by_name_and_read_by_type(tmp_path, kind):
    path, objects = tmp_path / f"t.{kind}", [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    flat = [
        [as_text(cell) if isinstance(cell, list) else cell for cell in row] for row in [["Invoices"], HEADER, *ROWS]
    ]
    if kind == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(flat)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in flat:
            book.active.append(row)
        book.save(path)
    elif kind == "jsonl":
        path.write_text("\n".join(json.dumps(each, default=str) for each in objects))
    else:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects), path)
    first, second = load(path, fields=fields(Invoice))
    assert {**first.inputs()} == {"order_code": "007", "is_urgent": True, "items": [Item(name="1.10", count=3)]}
    assert {**first.labels()} == {
        "id": "1",
        "stated_total": 1502.5,
        "team": "billing",
        "due": datetime.date(2024, 1, 2),
    }
    assert {**second.inputs()} == {"order_code": "1/2", "is_urgent": False, "items": [], "copies": 2}
    assert {**second.labels()} == {"id": "2", "stated_total": -4, "team": "tech", "due": None}


@pytest.mark.parametrize(
    ("kind", "text", "mark", "value"),
    [
        (int, "1,234", ".", 1234),
        (int, "1.234", ",", 1234),
        (int, "3.0", ".", 3),
        (int, "1 234", ".", 1234),
        (float, "-$1,200.50", ".", -1200.5),
        (float, "−1.502,5 €", ",", -1502.5),
        (bool, "Yes", ".", True),
        (Literal[1, 2], "2", ".", 2),
        (Literal["a", "A"], "A", ".", "A"),
        (list[str], "['a', 'b']", ".", ["a", "b"]),
        (dict[str, float], '{"a": 0.5}', ".", {"a": 0.5}),
        (str, "[1, 2]", ".", "[1, 2]"),
        (str | None, "null", ".", "null"),
        (int | None, "null", ".", None),
    ],
)
def test_values_as_people_write_them(kind, text, mark, value):
    assert FieldType("x", FieldInfo(annotation=kind)).read(text, "here", mark) == value


def test_json_text_is_read_back_as_it_was():
    draw, kind = random.Random(0), FieldType("x", FieldInfo(annotation=dict[str, list[str] | float]))
    for _ in range(200):
        words = ["".join(draw.choices("a\\\"',[{ é\n0", k=draw.randrange(6))) for _ in range(3)]
        value = {words[0]: words[1:], "n": draw.uniform(-1e6, 1e6)}
        assert kind.read(json.dumps(value), "here") == value


@pytest.mark.parametrize(
    ("text", "signature", "said"),
    [
        ("a,c\nx,1", "a, b -> c", "no column for the input b"),
        ("question,answer\nx,1", "context, question -> answer", "no column for the input context"),
        ("a,b\nx,1\ny,many", "a -> b: int", "line 3: 'b' cannot be 'many'"),
        ("question,answer\nx,2.5", "question -> answer: int", "line 2: 'answer' cannot be '2.5'"),
        ('a,b\nx,"2,5"', "a -> b: float", "'b' cannot be '2,5'"),
        ("a;b\nx;1.234", "a -> b: float", "decimals or thousands"),
        ("a,b\nx,nan", "a -> b: float", "not a finite number"),
        ("a,b\nx,sales", "a -> b: Literal['tech']", "'b' cannot be 'sales': Input should be 'tech'"),
        ("a,b\nx,one", "a, b: list[str] -> c", "as JSON"),
        ("a,b\nx,", "a, b: int -> c", "line 2: 'b' is empty"),
        ("a,b\nx,#N/A", "a, b -> c", "holds the error #N/A"),
        ("a b,a_b\nx,y", "a_b -> c", "Rename all but one"),
        ("a,b\nx,<<CUSTOM-TYPE-START-IDENTIFIER>>", "a, b -> c", "attached file"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, signature, said):
    with pytest.raises(InputError, match=said):
        from_csv(tmp_path, text, signature)


def test_a_spreadsheets_serial_number_is_no_date():
    with pytest.raises(InputError, match="as in 2024-01-31"):
        FieldType("x", FieldInfo(annotation=datetime.datetime)).read("45316", "here")


def test_an_object_that_lacks_an_input_is_refused(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"a": "x", "b": ""}\n{"a": "y"}')
    with pytest.raises(InputError, match="line 2: 'b' is empty or missing"):
        load(path, fields=fields("a, b -> c"))


def test_a_row_has_a_limit(tmp_path):
    (path := tmp_path / "t.jsonl").write_text(json.dumps({"problem": "x" * 1_000_001}))
    for own in (None, fields("problem -> total: int")):
        with pytest.raises(InputError, match=r"line 1: .* the limit is 1,000,000"):
            load(path, fields=own)


def test_one_input_and_one_output_take_the_usual_and_the_named_columns(tmp_path):
    signature = "ticket -> total: int"
    assert from_csv(tmp_path, "question,answer\nx,So #### 7", signature) == [{"id": "1", "ticket": "x", "total": 7}]
    named = {"problem_column": "Body", "answer_column": "Gold", "context_columns": ["Terms"]}
    (found,) = from_csv(tmp_path, "Body,Gold,Terms,total\nx,7,net,9", signature, **named)
    assert found == {"id": "1", "ticket": "Terms: net\n\nx", "total": 7}
    with pytest.raises(InputError, match="one output"):
        from_csv(tmp_path, "a,gold\nx,1", "a -> b, c", answer_column="gold")


def test_a_label_never_takes_the_place_of_a_field(tmp_path, caplog):
    (found,) = from_csv(tmp_path, "id,subject,category,level\nA1,Hello,spam,2", "subject -> category, reason")
    assert found == {"id": "A1", "level": "2", "subject": "Hello", "category": "spam"}
    assert "no column named reason" in caplog.text
