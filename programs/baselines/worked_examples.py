"""Few-shot's examples where no data set supplies any: six for each kind of task, all model-written."""

import json
from importlib import resources
from typing import Any

from metareason.metrics import task_from_dict

WORKED_EXAMPLES: dict[str, list[dict[str, Any]]] = {}
for _line in resources.files(__package__).joinpath("worked_examples.jsonl").read_text("utf-8").splitlines():
    _row = json.loads(_line)
    WORKED_EXAMPLES.setdefault(_row["task"]["kind"], []).append(_row | {"task": task_from_dict(_row["task"])})
