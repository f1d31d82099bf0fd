"""A Chat Completions server that plays the replies it is given, and records each request."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 1200, "completion_tokens": 34}


def say(text: str) -> dict:
    return {"content": text}


def think(text: str) -> dict:
    return {"reasoning_content": text}


def call(name: str, **arguments) -> dict:
    """Every call has the same id, as with servers that number them within a reply."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": "call_0", "type": "function", "function": function}]}


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.requests = []
        self.authorizations = []

    def reply(self, *steps: dict | threading.Event):
        """Adds one reply. A step is a piece to stream, or an event to wait for."""
        self.script.append(steps)

    def refuse(self, status: int):
        self.script.append(status)

    def last_heard(self, role: str) -> list[str]:
        messages = self.requests[-1]["messages"]
        return [each["content"] for each in messages if each["role"] == role and each["content"]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        model.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        model.authorizations.append(self.headers["Authorization"])
        steps = model.script.popleft() if model.script else 400
        if isinstance(steps, int):
            self.begin(steps, "application/json")
            self.wfile.write(json.dumps({"error": {"message": f"Scripted {steps}."}}).encode())
            return
        self.begin(200, "text/event-stream")
        finish = "stop"
        for step in steps:
            if isinstance(step, threading.Event):
                step.wait()
                continue
            self.chunk({"choices": [{"index": 0, "delta": step}]})
            if "tool_calls" in step:
                finish = "tool_calls"
        self.chunk({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        self.chunk({"choices": [], "usage": USAGE})
        self.wfile.write(b"data: [DONE]\n\n")

    def begin(self, status: int, content_type: str):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def chunk(self, body: dict):
        self.wfile.write(f"data: {json.dumps(body)}\n\n".encode())

    def log_message(self, *_):
        pass
