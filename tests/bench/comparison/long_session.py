"""Simplex alone: a session under a Hub, with a subscriber, as it grows and in a container."""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import statistics
import time
from collections.abc import Iterator

from comparison.adapters import HUB_TOKEN
from comparison.clients import free_port, request, wait_until_healthy
from comparison.contract import Failure, Json, Rows
from comparison.harness import Harness, Run, new_prompt

ROUNDS = 50


class Session:
    """A session, driven through the API and followed through its event stream."""

    def __init__(
        self,
        harness: Harness,
        url: str,
        launch: str = "local",
        worker: str = "scripted",
        workspace: str | None = None,
    ) -> None:
        self._harness, self._url = harness, url
        body = {"launch": launch, "worker": worker, "approval": "approve", "workspace": workspace}
        created = request(url, "/api/sessions", body, token=HUB_TOKEN)
        self._path = f"/api/sessions/{created['id']}"
        self.events = self.subscribe()
        self.last_seq = 0

    def subscribe(self) -> Iterator[Json]:
        connection = http.client.HTTPConnection(self._url.removeprefix("http://"), timeout=60)
        headers = {"Authorization": f"Bearer {HUB_TOKEN}", "Accept": "text/event-stream"}
        with contextlib.closing(connection):
            connection.request("GET", f"{self._path}/events", headers=headers)
            for line in connection.getresponse():
                if line.startswith(b"data: "):
                    yield json.loads(line[6:])

    def tell(self, verb: str, body: Json | None = None) -> None:
        request(self._url, f"{self._path}/{verb}", body or {}, token=HUB_TOKEN)

    def finish(self, verb: str, body: Json | None = None) -> None:
        self.tell(verb, body)
        ending = next(event for event in self.events if event["type"] == "run_finished")
        if ending["outcome"] != "completed":
            raise Failure(json.dumps(ending))
        self.last_seq = ending["seq"]

    def play(self, scenario: str) -> Run:
        """Plays a scenario and then compacts, so that the next has only its messages to carry."""
        name, prompt = new_prompt(scenario)
        started_ns = time.monotonic_ns()
        self.finish("messages", {"text": prompt})
        ended_ns = time.monotonic_ns()
        if (record := self._harness.finished_record(name)) is None:
            raise Failure("ended before the scenario's end")
        # A compaction keeps the steps that follow the last message.
        self.finish("messages", {"text": new_prompt("answer")[1]})
        self.finish("compact")
        return Run(started_ns, ended_ns, 0, [], record)

    def wake_ms(self) -> float:
        samples = []
        for _ in range(7):
            self.tell("stop")
            samples.append(self.play("answer").first_request_ms)
        return statistics.median(samples)


@contextlib.contextmanager
def running_hub(harness: Harness) -> Iterator[str]:
    """Yields its URL."""
    assert harness.adapter.serve
    port = free_port()
    with harness.spawn(harness.adapter.serve, port=port):
        yield wait_until_healthy(harness.site, port, "/healthz")


def measure_long_session(harness: Harness, options: argparse.Namespace) -> Rows:
    if harness.adapter.name != "simplex":
        return {}
    steps = f"steps {options.steps} bytes={options.bytes}"
    rows: Rows = {}
    with running_hub(harness) as url:
        session = Session(harness, url)
        for number in range(1, ROUNDS + 1):
            run = session.play(steps)
            if number in (1, ROUNDS):
                label = f"Hub, at {number * options.steps} steps"
                rows[f"{label}: step, median, ms"] = statistics.median(run.step_ms)
                first_bytes = run.record["exchanges"][0]["request_bytes"]
                rows[f"{label}: the round's first request, KiB"] = first_bytes / 1024
                rows[f"{label}: stopped worker to request, ms"] = session.wake_ms()
                rows[f"{label}: PSS, MiB"] = harness.tree.memory().pss
        started_ns = time.monotonic_ns()
        next(event for event in session.subscribe() if event["seq"] == session.last_seq)
        rows[f"Hub: replay of {session.last_seq} events, s"] = (
            time.monotonic_ns() - started_ns
        ) / 1e9
        streamed = session.play(f"stream {options.deltas}")
        label = f"Hub: {options.deltas} deltas to a subscriber, s"
        rows[label] = streamed.last_reply_to_exit_ms / 1e3
    return rows


def measure_container(harness: Harness, options: argparse.Namespace) -> Rows:
    """The model is relayed, since the container cannot reach it."""
    if harness.adapter.name != "simplex" or not options.container:
        return {}
    target = {"kind": "docker", "container": options.container}
    launch = {"management": {"target": target, "relayModel": True}}
    harness.site.write("hub/configs/launch/docker.jsonc", launch)
    with running_hub(harness) as url:
        session = Session(harness, url, "docker")
        first = session.play("answer")
        steps = session.play(f"steps {options.steps} bytes={options.bytes}")
        streamed = session.play(f"stream {options.deltas}")
        wake_ms = session.wake_ms()
        session.tell("stop")
    return {
        "container: first session to request, ms": first.first_request_ms,
        "container: stopped worker to request, ms": wake_ms,
        "container: step, median, ms": statistics.median(steps.step_ms),
        f"container: {options.deltas} deltas, s": streamed.last_reply_to_exit_ms / 1e3,
    }
