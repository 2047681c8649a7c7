"""What an operator sees of each request: its id, a line in the log, and Prometheus metrics."""

import time
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from metareason.runtime.usage import Usage
from metareason.server.errors import explain
from metareason.server.log import choose_id, logger, request_id

_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_CLIENT_LEFT = 499  # As nginx calls it.
_POLLED = ("/health", "/ready", "/metrics")


class Metrics:
    """One application's metrics, apart from its host's. No label is a client's to choose, so their number is fixed."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"metareason_{name}", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"metareason_{name}_seconds", meaning, labels, registry=registry, buckets=_SECONDS)

        self.requests = counter("requests", "HTTP requests.", "route", "status")
        self.request_seconds = seconds("request", "From a request's arrival to the end of its reply.", "route")
        self.queue_seconds = seconds("queue", "A problem's wait for its turn.")
        self.waiting = Gauge("metareason_waiting", "Problems in the queue.", registry=registry)
        self.solving = Gauge("metareason_solving", "Problems being solved.", registry=registry)
        self._problems = counter("problems", "Problems that were begun, by how they ended.", "model", "ending")
        self._calls = counter("calls", "Calls sent to the model behind a program.", "model")
        self._faults = counter("call_faults", "Those calls that gave no usable reply.", "model", "fault")
        self._tokens = counter("tokens", "Their tokens. Reasoning is a part of completion.", "model", "kind")
        self._dollars = counter("dollars", "Their cost, where the price is known.", "model")

    def count_problem(self, model: str, ending: str, paid: Usage) -> None:
        self._problems.labels(model, ending).inc()
        self._calls.labels(model).inc(paid.calls)
        self._dollars.labels(model).inc(paid.cost or 0)
        for fault in ("failed", "cut_off", "unparsable"):
            self._faults.labels(model, fault).inc(getattr(paid, fault))
        for kind in ("prompt", "completion", "reasoning"):
            self._tokens.labels(model, kind).inc(getattr(paid, f"{kind}_tokens"))


class Monitored:
    """Middleware that names, logs and counts each request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        name, began, status = choose_id(Headers(scope=scope).get("x-request-id", "")), time.monotonic(), _CLIENT_LEFT

        async def send_named(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-Id"] = name
            await send(message)

        named = request_id.set(name)
        try:
            await self._app(scope, receive, send_named)
        except Exception as error:
            if status != _CLIENT_LEFT:
                raise
            await explain(error).response()(scope, receive, send_named)
        finally:
            route, seconds = getattr(scope.get("route"), "path_format", "other"), time.monotonic() - began
            self._metrics.requests.labels(route, status).inc()
            self._metrics.request_seconds.labels(route).observe(seconds)
            if route not in _POLLED:
                logger.info("%s %.200s %d in %.2f s", scope["method"], quote(scope["path"]), status, seconds)
            request_id.reset(named)
