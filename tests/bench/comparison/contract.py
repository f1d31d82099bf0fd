"""What an adapter is given and must provide, and the types that the comparison shares."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

Json = dict[str, Any]
Env = dict[str, str]
Rows = dict[str, float | str]  # table row label -> value


SYSTEM_PATH = os.defpath


class Failure(Exception):
    """A harness did not do what the scenario asked."""


@dataclass(frozen=True)
class Site:
    """Where one harness runs."""

    peers: Path
    root: Path
    model_url: str
    timeout_s: float

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def work(self) -> Path:
        return self.root / "work"

    def write(self, name: str, content: str | Json) -> None:
        """Writes a file under HOME."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))


class Server(Protocol):
    """A client for a harness's server mode. Creating one waits until the server is ready."""

    def start_session(self, prompt: str) -> None:
        """Creates a session and sends it a prompt, without waiting for the answer."""


@dataclass(frozen=True)
class Adapter:
    """How to run one harness. In arguments, {peers}, {home} and {port} are filled in."""

    name: str
    program: str  # a glob under PEERS
    run: Sequence[str]  # arguments that run one prompt; the prompt is appended
    configure: Callable[[Site], Env]  # writes config files, returns environment variables
    resume: Sequence[str] | None = None  # like `run`, but continues the latest session
    serve: Sequence[str] | None = None  # arguments that start its server mode
    client: Callable[[Site, subprocess.Popen[bytes], int], Server] | None = None
