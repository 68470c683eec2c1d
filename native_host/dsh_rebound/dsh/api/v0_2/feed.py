"""DSH's WebSocket, which carries many streams."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Self

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus

from dsh_rebound.dsh.api import updates
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS, Feed
from dsh_rebound.dsh.api.errors import DshTimedOut, NoLogin, UnknownApi, known_shape
from dsh_rebound.dsh.api.route import Route, decode
from dsh_rebound.dsh.api.updates import Update
from dsh_rebound.dsh.api.v0_2 import log_entries

_EVENTS = "events"
_CONTROL = "control"
_WAITS_FOR_PERSON = ("approval/request", "user-questions/request")


class WebSocketFeed(Feed):
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._sessions: dict[str, str] = {}
        """By stream ID."""
        self._job_lists: dict[str, str] = {}
        self._listed = False
        self._ids = map(str, itertools.count())
        self._outbox: asyncio.Queue[str] = asyncio.Queue()
        self._outbox.put_nowait(_opening(_CONTROL, "session/control"))

    @classmethod
    async def when_ready(cls, route: Route) -> Self | None:
        """Connect, and read the frame that says that the boot is over. None if it is not."""
        socket, address = None, route.address
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                socket = await connect(
                    f"ws{address.url.removeprefix('http')}api/remote.mux",
                    additional_headers={"Cookie": route.cookie} if route.cookie else None,
                    ssl=route.tls if address.scheme == "https" else None,
                    proxy=None,
                    compression=None,
                    max_size=None,
                    ping_interval=None,  # slow is not dead: never hang up on a frozen DSH
                )
                await socket.send(_opening(_EVENTS, "$events"))
                first = await socket.recv()
            with known_shape("the first frame of its event stream"):
                if decode(first)["value"]["type"] != "ready":
                    raise KeyError("ready")
            feed, socket = cls(socket), None
            return feed
        except InvalidStatus as error:
            status = error.response.status_code
            if status in (401, 403):
                raise NoLogin(address) from error
            if status < 500:
                raise UnknownApi(f"its WebSocket answers {status}") from error
            return None
        except TimeoutError:
            raise DshTimedOut(address, PATIENCE_SECONDS) from None
        except (OSError, InvalidHandshake, ConnectionClosed):
            return None
        finally:
            if socket:
                socket.transport.abort()

    async def updates(self) -> AsyncGenerator[Update, None]:
        sender = asyncio.create_task(self._send())
        try:
            with suppress(ConnectionClosed):
                while True:
                    text = await self._socket.recv(decode=False)
                    with known_shape("a frame of its streams"):
                        update = self._read(decode(text))
                    if update:
                        yield update
        finally:
            sender.cancel()
            self.close()

    def follow(self, session: str) -> None:
        stream = next(self._ids)
        self._sessions[stream] = session
        address = {"kind": "session", "sessionId": session}
        request = {"address": address, "assistantStream": True, "maxMessages": 20}
        self._outbox.put_nowait(_opening(stream, "session/follow", request=request))

    def unfollow(self, session: str) -> None:
        for stream in [stream for stream, each in self._sessions.items() if each == session]:
            del self._sessions[stream]
            self._cancel(stream)

    async def answers(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                await (await self._socket.ping())
        except (TimeoutError, ConnectionClosed):
            return False
        return True

    def close(self) -> None:
        self._socket.transport.abort()

    def _list_jobs(self, session: str) -> None:
        stream = next(self._ids)
        self._job_lists[stream] = session
        self._outbox.put_nowait(_opening(stream, "job/list", request={"sessionId": session}))

    def _cancel(self, stream: str) -> None:
        self._outbox.put_nowait(_json({"type": "cancel", "streamId": stream}))

    async def _send(self) -> None:
        with suppress(ConnectionClosed):
            while True:
                await self._socket.send(await self._outbox.get())

    def _read(self, frame: Any) -> Update | None:
        stream, item = frame["streamId"], frame["value"] if frame["type"] == "item" else None
        if session := self._sessions.get(stream):
            update = _about_session(session, item) if item else updates.Unfollowed(session)
            if isinstance(update, updates.Snapshot) and update.truncated:
                self._list_jobs(session)  # one may have begun before the events that we got
            return update
        if session := self._job_lists.pop(stream, None):
            self._cancel(stream)
            return _jobs(session, item) if item else None
        if stream == _CONTROL and not self._listed:
            if item is None:
                raise UnknownApi("it does not list its loaded sessions")
            self._listed = True
            self._cancel(_CONTROL)
            return _listed(
                {s: block["values"] for s, block in item["value"]["projections"].items()}
            )
        return _announcement(item) if stream == _EVENTS else None


def _listed(loaded: dict[str, Any]) -> Update:
    subagents = [
        updates.Subagent(
            child["id"],
            parent,
            child.get("label") or "",
            bool(loaded.get(child["id"], {}).get("subagentTiming", {}).get("active")),
        )
        for parent, values in loaded.items()
        for child in values.get("subagentCatalog") or ()
    ]
    roots = [session for session, values in loaded.items() if not values.get("subagent")]
    return updates.Listed(roots, subagents)


def _jobs(session: str, item: Any) -> Update:
    own = (job for job in item["jobs"] if job.get("owner") == session)
    return updates.JobsListed(
        session, {j["id"]: j["label"] for j in own if j["status"] == "running"}
    )


def _announcement(item: Any) -> Update | None:
    match item:
        case {"event": "api-session/added", "args": [summary]}:
            session = summary["sessionId"]
            if summary.get("origin") == "subagent":
                about = summary.get("projections", {}).get("values", {}).get("subagent") or {}
                parent, label = summary["parentSessionId"], about.get("label") or ""
                return updates.Subagent(session, parent, label, summary.get("running"))
            return updates.Added(session) if summary.get("agentAvailable") else None
        case {"event": "api-session/status", "args": [session, running]}:
            return updates.StatusChanged(session, running)
        case {"event": "api-session/removed", "args": [session]}:
            return updates.Removed(session)
        case {"event": "goal/activation-changed", "args": [change]}:
            armed = change.get("goal", {}).get("activation") == "armed"
            return updates.GoalChanged(change["sessionId"], armed)
        # Listen only. Any answer to these, even "next", would be given in the user's name.
        case {"type": "waterfall", "event": name} if name in _WAITS_FOR_PERSON:
            return updates.QuestionAsked(item["agentId"], item["eventId"])
        case {"type": "cancel", "eventId": question}:
            return updates.QuestionClosed(question)
    return None


def _about_session(session: str, item: Any) -> Update:
    # Nearly every item is a chunk, and `match` is slow on mappings.
    if chunk := item.get("frame", {}).get("chunk"):
        if chunk["type"] in ("text-delta", "reasoning-delta"):
            return updates.Wrote(session, chunk["text"], chunk["type"] != "text-delta")
        return updates.AboutSession(session)
    match item:
        case {"type": "assistant-stream", "frame": {"type": "start"}}:
            return updates.AnswerBegan(session)
        case {"type": "event", "event": raw}:
            return updates.Logged(session, log_entries.parse(raw))
        case {"type": "snapshot"}:
            return _snapshot(session, item)
    return updates.AboutSession(session)


def _snapshot(session: str, item: Any) -> Update:
    if item["header"].get("origin") == "subagent":
        return updates.Removed(session)
    values = item["projections"]["values"]
    attempt = item.get("assistantStream", {}).get("activeAttempt", {})
    chunks = [each for each in attempt.get("stream", ()) if each["type"] == "text-chunks"]
    return updates.Snapshot(
        session,
        seq=item["cursor"],
        title=log_entries.title_of(values),
        turn=max((turn["turn"] for turn in values.get("turnOutline", ())), default=0),
        recent=[log_entries.parse(record["event"]) for record in item["records"]],
        truncated=item["hasMore"],
        inbox=log_entries.inbox_of(values),
        has_goal=bool(values.get("goal")),
        answer="".join(text for each in chunks for text in each["texts"]) if attempt else None,
    )


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _opening(stream: str, endpoint: str, **arguments: Any) -> str:
    payload = {"args": arguments}
    return _json({"type": "open", "streamId": stream, "endpoint": endpoint, "payload": payload})
