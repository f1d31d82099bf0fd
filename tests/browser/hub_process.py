"""A real Hub with a scratch home, on a free loopback port."""

import json
import os
import re
import signal
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

DEADLINE = 30
DEFAULT_BINARY = Path(__file__).parents[2] / "target/debug/simplex"
BINARY = Path(os.environ.get("SIMPLEX_BIN", DEFAULT_BINARY)).resolve()


class Hub:
    def __init__(self, home: Path):
        self.home = home
        self.data = home / "hub"
        # Nothing else is inherited, so a developer's own keys never reach a test.
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"]}
        self.address = "127.0.0.1:0"
        self.process = None

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @property
    def token(self) -> str:
        return (self.data / "token").read_text().strip()

    def start(self):
        """Returns once it has printed its link. A restart takes the same port."""
        command = [BINARY, "hub", "--data-dir", self.data, "--listen", self.address]
        self.process = subprocess.Popen(
            command, cwd=self.home, env=self.env, stdout=subprocess.PIPE, text=True
        )
        watchdog = threading.Timer(DEADLINE, self.process.kill)
        watchdog.start()
        links = (re.search(r"https?://(\S+)/sign-in\S+", line) for line in self.process.stdout)
        link = next(filter(None, links), None)
        watchdog.cancel()
        assert link, "the Hub printed no sign-in link"
        self.link, self.address = link[0], link[1]

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.communicate(timeout=DEADLINE)
            self.process = None

    def restart_with(self, **variables: str):
        self.stop()
        self.env |= variables
        self.start()

    def running_workers(self) -> list[str]:
        return [each["id"] for each in self._manage("list")["allocations"] if each["running"]]

    def stop_workers(self):
        for session in self.running_workers():
            self._manage("stop", "--id", session)

    def crash_worker(self):
        """Kills the only worker, which is the child of its keeper."""
        (keeper,) = (each["pid"] for each in self._manage("list")["allocations"])
        threads = Path(f"/proc/{keeper}/task").glob("*/children")
        (worker,) = (pid for each in threads for pid in each.read_text().split())
        os.kill(int(worker), signal.SIGKILL)

    def api(self, path: str, body: dict | None = None) -> dict:
        request = urllib.request.Request(
            f"{self.url}/api/{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=DEADLINE) as response:
            return json.load(response)

    def wait_until_idle(self):
        deadline = time.monotonic() + 4 * DEADLINE
        while any(each["status"] != "idle" for each in self.api("sessions")["sessions"]):
            assert time.monotonic() < deadline, self.api("sessions")
            time.sleep(0.05)

    def _manage(self, *arguments: str) -> dict:
        command = [BINARY, "manage", *arguments, "--root", f"{self.data}-workers"]
        return json.loads(subprocess.check_output(command, env=self.env, timeout=DEADLINE))
