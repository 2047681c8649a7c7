"""Run folders with chosen outcomes, for the tests of reports."""

import json

from metareason.evaluate.records import HEADER_FILE, RECORDS_FILE, Header, Record

_OUTCOMES = {"R": "right", "W": "wrong", "N": "no_answer", "U": "ungradable", "E": "error", "S": "unscored"}


def write_run(folder, records, **header):
    """Write a run whose records are outcomes' letters (S is unscored) or dictionaries of fields."""
    folder.mkdir(parents=True)
    header = Header(**{"program": "cot", "n": len(records), "fingerprint": "0", **header})
    (folder / HEADER_FILE).write_text(header.model_dump_json(), encoding="utf-8")
    with (folder / RECORDS_FILE).open("w", encoding="utf-8") as file:
        for index, given in enumerate(records):
            usual = {"index": index, "id": f"p{index}", "problem": f"Problem {index}", "gold": "1", "outcome": "right"}
            fields = {"outcome": _OUTCOMES[given]} if isinstance(given, str) else given
            file.write(json.dumps(Record(**usual | fields).model_dump()) + "\n")
    return folder
