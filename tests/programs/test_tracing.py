"""Real tracers see a program and its calls. Each patches DSPy for good, so each gets a process of its own."""

import json
import os
import subprocess
import sys

import pytest

from support import ROOT
from support.scripted import chat_server

OURS = "from metareason import Auto\n"
OPENINFERENCE = """
from openinference.instrumentation.dspy import DSPyInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
DSPyInstrumentor().instrument(tracer_provider=provider)

def spans():
    return [(each.name, each.context.trace_id, each.status.is_ok) for each in exporter.get_finished_spans()]
"""
MLFLOW = """
import mlflow

mlflow.tracing.set_destination(mlflow.entities.MlflowExperimentLocation("0"))
ended = []
mlflow.tracing.configure(span_processors=[lambda span: ended.append(span)])
mlflow.dspy.autolog()

def spans():
    return [(each.name, each.trace_id, each.status.status_code == "OK") for each in ended]
"""
CALL = """
import json
import dspy
from support.scripted import scripted

dspy.configure(lm=scripted(default="6 * 7 = 42\\nTotal: 42"))
assert Auto("question -> total: int")(question="6 * 7?").total == 42
print(json.dumps(spans()))
"""


@pytest.mark.parametrize(
    "setup",
    [OURS + OPENINFERENCE, OPENINFERENCE + OURS, MLFLOW + OURS],
    ids=["ours, then OpenInference", "OpenInference, then ours", "MLflow"],
)
def test_one_trace_holds_the_program_its_roles_and_their_calls(setup):
    with chat_server("", pages={"/api/3.0/mlflow/traces": {}}) as tracking:
        environment = os.environ | {
            "MLFLOW_TRACKING_URI": tracking.url.removesuffix("/v1"),
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        }
        command = [sys.executable, "-c", setup + CALL]
        done = subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "[]" not in done.stdout, done.stderr[-1500:]
    names, traces, are_ok = zip(*json.loads(done.stdout.splitlines()[-1]), strict=True)
    assert len(set(traces)) == 1 and all(are_ok)
    assert (names[-1], names.count("LM.__call__")) == ("Auto.forward", 2) and "Role.forward" in names
