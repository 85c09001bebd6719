"""What Prometheus reads. No label holds anything that a client has chosen."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import Scope

from .admission import Admission
from .catalog import Catalog

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics(Collector):
    def __init__(self, catalog: Catalog, admission: Admission) -> None:
        self._catalog = catalog
        self._admission = admission
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)
        prometheus.ProcessCollector(registry=self._registry)
        labels = ["route", "model"]
        requests = prometheus.Counter(
            "skiff_requests", "Answers, by status.", [*labels, "status"], registry=self._registry
        )
        seconds = prometheus.Histogram(
            "skiff_request_duration_seconds",
            "From a request's headers to its answer, if that was a success.",
            labels,
            registry=self._registry,
            buckets=SECONDS,
        )
        self._requests: Callable[..., Any] = cache(requests.labels)
        self._seconds: Callable[..., Any] = cache(seconds.labels)

    def count(self, scope: Scope, status: int, seconds: float) -> None:
        route, model = getattr(scope.get("route"), "path", ""), scope.get("model", "")
        self._requests(route, model, status).inc()
        if model and status == 200:
            self._seconds(route, model).observe(seconds)

    def text(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        catalog = self._catalog
        accepted = GaugeMetricFamily(
            "skiff_requests_in_flight", "Accepted and not yet answered.", labels=["model"]
        )
        pages = CounterMetricFamily("skiff_pages", "Pages and pictures done.", labels=["model"])
        runs = CounterMetricFamily(
            "skiff_runs", "Runs on tensors. Merged requests share one.", labels=["model"]
        )
        for name, model in catalog.models.items():
            accepted.add_metric([name], model.workers.accepted)
            runs.add_metric([name], model.batched.runs)
        for reader in catalog.readers():
            accepted.add_metric([reader.workers.name], reader.workers.accepted)
            pages.add_metric([reader.workers.name], reader.pages_done)
        yield from (accepted, pages, runs)
        held = self._admission.bytes_held
        yield GaugeMetricFamily("skiff_held_bytes", "Bodies of accepted requests.", held)
