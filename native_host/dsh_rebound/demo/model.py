"""A scripted model: a loopback server that streams whatever a Python function yields."""

import json
import select
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Request:
    """One request from DSH's agent loop."""

    body: dict[str, Any]
    at: float = field(default_factory=time.time)

    @property
    def news(self) -> str:
        """What the model is shown after its own last message."""
        messages = self.body["messages"]
        last = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=-1)
        return "\n".join(_texts([m for m in messages[last + 1 :] if m["role"] == "user"]))

    @property
    def text(self) -> str:
        """Everything the model is shown, system prompt included."""
        return "\n".join(_texts([self.body.get("system", ""), self.body["messages"]]))

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body["tools"]]


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for part in content:
            yield from _texts(part)
    elif isinstance(content, dict):
        yield from _texts(content.get("text") or content.get("content"))


@dataclass(frozen=True)
class Wait:
    """Stay silent until the event is set, the time is up or DSH hangs up."""

    until: threading.Event = field(default_factory=threading.Event)
    seconds: float = 600


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Refuse:
    """An HTTP error in place of an answer. Only as the first step."""

    status: int
    message: str = "scripted failure"
    kind: str = "api_error"
    retry_after: int | None = None


@dataclass(frozen=True)
class End:
    """End with this stop reason, or with None drop the connection."""

    reason: str | None


Step = str | Wait | Call | Refuse | End
Script = Callable[[Request], Iterable[Step]]


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.api_keys: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        with suppress(ConnectionError, json.JSONDecodeError):  # DSH stopped meanwhile
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if not body.get("tools"):
                self._answer(["A conversation"])  # DSH wants a title
                return
            request = Request(body)
            self.server.api_keys.append(self.headers.get("x-api-key", ""))
            self.server.requests.append(request)
            self._answer(self.server.script(request))

    def _answer(self, script: Iterable[Step]) -> None:
        self._index, self._in_text, self._begun = 0, False, False
        reason: str | None = "end_turn"
        for step in script:
            match step:
                case Refuse():
                    self._head(step.status, "application/json", step.retry_after)
                    error = {"type": step.kind, "message": step.message}
                    self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
                    return
                case Wait():
                    self._wait(step)
                case End():
                    reason = step.reason
                case Call():
                    self._call(step)
                    reason = "tool_use"
                case str():
                    self._text(step)
        if reason:
            self._close_text()
            self._event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 1})
            self._event("message_stop")

    def _wait(self, step: Wait) -> None:
        deadline = time.monotonic() + step.seconds
        while (left := deadline - time.monotonic()) > 0 and not step.until.wait(min(left, 0.1)):
            if select.select([self.connection], [], [], 0)[0]:
                raise ConnectionResetError

    def _text(self, text: str) -> None:
        if not self._in_text:
            self._block("start", content_block={"type": "text", "text": ""})
            self._in_text = True
        self._block("delta", delta={"type": "text_delta", "text": text})

    def _close_text(self) -> None:
        if self._in_text:
            self._block("stop")
            self._in_text = False

    def _call(self, call: Call) -> None:
        self._close_text()
        block = {"type": "tool_use", "id": f"call_{uuid.uuid4().hex}", "name": call.name}
        self._block("start", content_block={**block, "input": {}})
        arguments = json.dumps(call.arguments)
        self._block("delta", delta={"type": "input_json_delta", "partial_json": arguments})
        self._block("stop")

    def _block(self, stage: str, **fields: Any) -> None:
        self._event(f"content_block_{stage}", index=self._index, **fields)
        self._index += stage == "stop"

    def _event(self, kind: str, **fields: Any) -> None:
        if not self._begun:
            self._begun = True
            self._head(200, "text/event-stream")
            usage = {"input_tokens": 1, "output_tokens": 0}
            self._event("message_start", message={"id": "m", "role": "assistant", "usage": usage})
        data = json.dumps({"type": kind, **fields})
        self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

    def _head(self, status: int, content_type: str, retry_after: int | None = None) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        if retry_after:
            self.send_header("retry-after", str(retry_after))
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Stay out of the demo's output."""
