"""DSH's HTTP side: the login, and the calls that we make."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import msgspec

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh import events, http
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.events import Event, Inbox, Message, unknown_api

_PAGE_MESSAGES = 40
_CONNECTIONS = 8
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


@contextmanager
def known_shape(what: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise unknown_api(f"{what} has another shape: {error!r}") from error


def decode(text: bytes | str) -> Any:
    """JavaScript cuts text inside an emoji; half of one can't be stored or sent on."""
    text = text if isinstance(text, bytes) else text.encode()
    if rb"\ud" in text:
        text = _ESCAPE.sub(lambda m: m[1] or rb"\ufffd", text)
    return msgspec.json.decode(text)


def no_login(address: Address) -> ReboundError:
    return ReboundError(
        "no_login",
        f"There is no login for {address.url}. Open DSH in a browser that has the extension, "
        "pass --url with DSH's ?token=, or add the bridge with `dsh-rebound install`.",
    )


class Tail(msgspec.Struct):
    """The end of a session's log, and the session as that leaves it."""

    events: list[Event]
    inbox: Inbox
    title: str
    whole: bool


class Api:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.cookie = ""
        self._turns = asyncio.Semaphore(_CONNECTIONS)

    async def request(
        self, path: str, body: Any = None, *, seconds: float = 30, login: bool = True
    ) -> http.Response:
        try:
            async with self._turns, asyncio.timeout(seconds):
                response = await http.exchange(
                    self.address, path, body, self.cookie if login else ""
                )
        except OSError as error:
            cause = str(error) or type(error).__name__
            message = f"{self.address.url} did not answer ({cause})."
            raise ReboundError("not_running", message) from error
        if response.status in (502, 503, 504):
            raise ReboundError("not_running", f"The proxy at {self.address.url} can't reach DSH.")
        return response

    async def is_dsh(self) -> bool:
        response = await self.request("manifest.webmanifest", seconds=2)
        return response.status == 200 and b'"DeepSeek Harness"' in response.content

    async def predates_login(self) -> bool:
        response = await self.request("", seconds=2, login=False)
        return response.status == 200

    async def log_in(self, token: str) -> bool:
        response = await self.request(f"?{urlencode({'token': token})}", seconds=5, login=False)
        self.cookie = response.login or self.cookie
        return bool(response.login)

    async def call(self, method: str, **arguments: Any) -> Any:
        envelope = {"type": "client-request", "rpcId": "rebound", "method": method}
        response = await self.request(f"api/{method}", envelope | {"payload": {"args": arguments}})
        if response.status in (401, 403):
            raise no_login(self.address)
        with known_shape(f"the answer to {method}"):
            result = decode(response.content)["result"]
            if result["ok"]:
                return result.get("value")
            code, message = result["error"]["code"], result["error"]["message"]
        raise refusal(code, message)

    async def active_plugins(self) -> list[str]:
        inventory = await self.call("pluginInventory/list")
        with known_shape("the plugin inventory"):
            return [e["moduleName"] for e in inventory["entries"] if e["fiberPhase"] == "active"]

    async def recent_sessions(self, count: int) -> list[str]:
        listing = await self.call("session/list", _request={})
        with known_shape("the session list"):
            roots = [item for item in listing["items"] if item.get("origin") != "subagent"]
            return [item["sessionId"] for item in roots[:count]]

    async def tail(self, session: str) -> Tail:
        """Read without waking the session or taking its lock."""
        found = await self.call("session/projections", request={"sessionId": session})
        if found is None:
            raise ReboundError("not_found", f"DSH no longer has the session {session}.")
        with known_shape("a session's projections"):
            values = found["values"]
            tail = Tail([], events.inbox_of(values), events.title_of(values), whole=False)
            await self._extend(session, tail, found.get("asOfSeq", -1))
        return tail

    async def read_further(self, session: str, tail: Tail) -> None:
        await self._extend(session, tail, tail.events[0].seq - 1)

    async def _extend(self, session: str, tail: Tail, through: int) -> None:
        request = {
            "address": {"kind": "session", "sessionId": session},
            "throughSeq": through,
            "maxMessages": max(_PAGE_MESSAGES, len(tail.events)),
        }
        page = await self.call("session/page", request=request)
        with known_shape("a page of a session's log"):
            tail.events[:0] = [events.parse(record["event"]) for record in page["records"]]
            tail.whole = not page["hasMore"] or not page["records"]

    async def say(self, session: str, key: str, text: str) -> None:
        """Send fixed text of ours. DSH takes it for the user's own words."""
        await self._prompt(session, key, "steer", [{"type": "text", "text": text}])

    async def resend(self, session: str, message: Message, lost_file: str, *, first: bool) -> None:
        """Send a user's message again. The API takes no file, so `lost_file` stands in."""
        content = []
        with known_shape("a queued message"):
            for part in message.raw["content"]:
                if part["type"] == "image":
                    content.append(await self._image(session, part["attachment"]))
                elif part["type"] == "text":
                    content.append({"type": "text", "text": part["text"]})
                else:
                    name = part.get("attachment", {}).get("name", "")
                    content.append({"type": "text", "text": lost_file.format(name=name)})
        mode = "steer" if first else "queue"
        zone = {k: v for k, v in message.raw["source"].items() if k == "clientTimeZone"}
        await self._prompt(session, message.key, mode, content, **zone)

    async def _image(self, session: str, reference: dict[str, Any]) -> dict[str, Any]:
        request = {"sessionId": session, "attachmentId": reference["attachmentId"]}
        stored = await self.call("session/attachment", request=request)
        kept: dict[str, Any] = {
            key: reference[key] for key in ("mediaType", "name") if key in reference
        }
        return {"type": "image", "data": stored["data"], **kept}

    async def _prompt(self, session: str, key: str, mode: str, content: Any, **more: str) -> None:
        request = {"requestId": key, "sessionId": session, "mode": mode, "content": content}
        await self.call("session/prompt", request=request | more)

    async def cancel(self, session: str) -> None:
        await self.call("session/cancel", request={"sessionId": session})

    async def goal_armed(self, session: str) -> bool:
        goal = await self.call("goals/get", agentId=session)
        with known_shape("a goal"):
            return bool(goal and goal["activation"] == "armed")

    async def rearm_goal(self, session: str) -> None:
        goal = await self.call("goals/get", agentId=session)
        with known_shape("a goal"):
            if goal and goal["phase"] == "active" and goal["activation"] != "armed":
                reference = {"id": goal["id"], "revision": goal["revision"]}
                await self.call("goals/resume", agentId=session, ref=reference)

    async def terminals(self, session: str) -> list[str]:
        found = await self.call("terminal/list", sessionId=session)
        with known_shape("the list of terminals"):
            return [t.get("title") or t["id"] for t in found if t.get("state") != "exited"]


def refusal(code: str, message: str) -> ReboundError:
    if code == "session/writer-held":
        return ReboundError("dsh_error", "Another DSH process holds this session.")
    if code == "session/not-found":
        return ReboundError("not_found", message)
    return ReboundError("dsh_error", f"DSH refused: {message} ({code})")
