"""Requests, replies and the client's shell tool, in a form common to all protocols."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

SHELL_TOOL = re.compile(r"(?:.*__)?(?:shell|bash|terminal|exec_command|shell_command)", re.I)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json


Reply = ToolCall | list[str]  # a call, or the deltas of a text answer


@dataclass
class Prompt:
    """The parts of a request that matter here, whatever its protocol."""

    tools: dict[str, Json] = field(default_factory=dict)  # name -> parameter schema
    user_texts: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)  # ids
    results: dict[str, str] = field(default_factory=dict)  # call id -> text

    @property
    def asks_for_summary(self) -> bool:
        """Simplex sends the tools and the whole history with that request too."""
        return bool(self.user_texts) and "handoff summary" in self.user_texts[-1]


@dataclass(frozen=True)
class ShellTool:
    """The client's tool for running a command."""

    name: str
    parameter: str
    schema: Json

    @classmethod
    def find(cls, tools: dict[str, Json]) -> ShellTool | None:
        for name, schema in tools.items():
            for parameter in ("command", "cmd"):
                if SHELL_TOOL.fullmatch(name) and parameter in schema.get("properties", {}):
                    return cls(name, parameter, schema)
        return None

    def arguments(self, command: str) -> Json:
        """The command, plus a harmless value for every other required parameter."""
        properties = self.schema["properties"]
        values = {name: filler(properties[name]) for name in self.schema.get("required", [])}
        takes_argv = properties[self.parameter].get("type") == "array"
        values[self.parameter] = ["sh", "-c", command] if takes_argv else command
        return values


def filler(schema: Json) -> Any:
    if "enum" in schema:
        return schema["enum"][0]
    by_type = {"string": "scripted step", "integer": 60_000, "number": 60_000, "boolean": False}
    return by_type.get(str(schema.get("type")))
