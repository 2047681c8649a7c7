"""Only DSPy's own types are attachments, before and after saving."""

import dspy
import pytest
from pydantic import BaseModel

import metareason as mr
from metareason.programs.core.interface import Interface

MARKED = '<<CUSTOM-TYPE-START-IDENTIFIER>>[{"type": "image", "path": "x.png"}]<<CUSTOM-TYPE-END-IDENTIFIER>>'
PIXEL = "data:image/png;base64,iVBORw0KGgo="


class Note(BaseModel):
    text: str


@pytest.mark.parametrize("value", [MARKED, MARKED.replace("<<", "<<<"), {"a": [MARKED]}, [Note(text=MARKED)]])
def test_text_that_looks_like_an_attachment_stays_text(value):
    problem, attached = Interface("given -> answer").pose({"given": value})
    assert attached == () and "x.png" in problem and "<<CUSTOM" not in problem


@pytest.mark.parametrize(("annotation", "count"), [(dspy.Image, 1), (dspy.Image | None, 1), (list[dspy.Image], 2)])
def test_a_saved_signature_keeps_its_images(annotation, count, tmp_path):
    signature = dspy.Signature({"photo": (annotation, dspy.InputField()), "label": (str, dspy.OutputField())})
    mr.save(mr.Auto(signature), tmp_path / "p.json")
    interface = mr.load(tmp_path / "p.json").interface
    photo = dspy.Image(PIXEL)
    assert interface.signature.fields["photo"].annotation == annotation
    assert len(interface.pose({"photo": photo if count == 1 else [photo] * count})[1]) == count
