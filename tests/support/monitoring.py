"""Workers with a metrics port, and the outside programs that watch them."""

import sys
from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fleets import SHOP
from turnwheel_worker.plumbing.local.process import free_port, until

TURNWHEEL = (sys.executable, "-m", "turnwheel_worker")
http = httpx.Client(trust_env=False, timeout=30, limits=httpx.Limits(max_keepalive_connections=0))


def get_if_listening(url):
    with suppress(httpx.ConnectError):
        return http.get(url)


class Samples:
    def __init__(self, text):
        self.text = text
        self.all = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels, or `None` if there are none."""
        values = [
            sample.value
            for sample in self.all
            if sample.name == f"turnwheel_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


class Watched:
    """A worker and its metrics port."""

    def __init__(self, fleet, *arguments, target=SHOP, environ=None, wait=True):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = (*TURNWHEEL, "worker", target, "--metrics-port", str(self.port), *arguments)
        self.process = fleet.spawn(*command, environ=environ)
        self.process.wait_until(lambda: get_if_listening(f"{self.url}/healthz"), "the metrics port")
        if wait:
            self.process.wait_until(lambda: " is ready" in self.process.output, "a worker to start")

    def probes(self):
        """The statuses of liveness and readiness."""
        return tuple(http.get(f"{self.url}/{path}").status_code for path in ("healthz", "readyz"))

    def health(self):
        return http.get(f"{self.url}/healthz").text

    def scrape(self):
        return Samples(http.get(f"{self.url}/metrics").raise_for_status().text)

    def scrape_when(self, condition):
        return until(lambda: condition(samples := self.scrape()) and samples)
