"""DSH's HTTP side: the login, and the calls that we make."""

from typing import Any
from urllib.parse import urlencode

from dsh_rebound.dsh.address import login_among
from dsh_rebound.dsh.api.adapter import PATIENCE_SECONDS, Adapter, Feed, Tail
from dsh_rebound.dsh.api.bridge import Bridge, await_ready, find
from dsh_rebound.dsh.api.errors import DshRefused, NoLogin, SessionGone, UnknownApi, known_shape
from dsh_rebound.dsh.api.events import Message
from dsh_rebound.dsh.api.route import decode
from dsh_rebound.dsh.api.v0_2 import log_entries
from dsh_rebound.dsh.api.v0_2.feed import WebSocketFeed

_PAGE_MESSAGES = 40


class Dsh02(Adapter):
    async def is_dsh(self) -> bool:
        response = await self.route.request("manifest.webmanifest", seconds=PATIENCE_SECONDS)
        return response.status_code == 200 and b'"DeepSeek Harness"' in response.content

    async def log_in(self, token: str) -> bool:
        query = f"?{urlencode({'token': token})}"
        response = await self.route.request(query, seconds=5, login=False)
        login = login_among(response.headers.get_list("set-cookie"))
        self.route.cookie = login or self.route.cookie
        return bool(login)

    async def connect(self) -> Feed | None:
        feed = await WebSocketFeed.when_ready(self.route)
        if not feed and not self.route.cookie:
            page = await self.route.request("", seconds=PATIENCE_SECONDS)
            if page.status_code == 200:  # DSH got its login and its event stream together
                raise UnknownApi("it is too old to have an event stream")
        return feed

    async def check_api(self) -> None:
        await self.active_plugins()  # a boot that hangs still answers calls

    async def find_bridge(self) -> Bridge | None:
        return await find(self.route, _refusal)

    async def await_ready(self) -> bool:
        return await await_ready(self.route)

    async def call(self, method: str, **arguments: Any) -> Any:
        envelope = {"type": "client-request", "rpcId": "rebound", "method": method}
        response = await self.route.request(
            f"api/{method}", envelope | {"payload": {"args": arguments}}
        )
        if response.status_code in (401, 403):
            raise NoLogin(self.route.address)
        with known_shape(f"the answer to {method}"):
            result = decode(response.content)["result"]
            if result["ok"]:
                return result.get("value")
            code, message = result["error"]["code"], result["error"]["message"]
        raise _refusal(code, message)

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
        found = await self.call("session/projections", request={"sessionId": session})
        if found is None:
            raise SessionGone(f"DSH no longer has the session {session}.")
        with known_shape("a session's projections"):
            values = found["values"]
            tail = Tail([], log_entries.inbox_of(values), log_entries.title_of(values), whole=False)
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
            tail.events[:0] = [log_entries.parse(record["event"]) for record in page["records"]]
            tail.whole = not page["hasMore"] or not page["records"]

    async def say(self, session: str, key: str, text: str) -> None:
        await self._prompt(session, key, "steer", [{"type": "text", "text": text}])

    async def resend(self, session: str, message: Message, lost_file: str, *, first: bool) -> None:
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

    async def rearm_goal(self, session: str, *, paused_by_us: bool) -> None:
        goal = await self.call("goals/get", agentId=session)
        with known_shape("a goal"):
            phases = ("active", "paused") if paused_by_us else ("active",)
            if goal and goal["phase"] in phases and goal["activation"] != "armed":
                reference = {"id": goal["id"], "revision": goal["revision"]}
                await self.call("goals/resume", agentId=session, ref=reference)

    async def terminals(self, session: str) -> dict[str, str]:
        found = await self.call("terminal/list", sessionId=session)
        with known_shape("the list of terminals"):
            return {t["id"]: t.get("title") or t["id"] for t in found if t["state"] == "running"}


def _refusal(code: str, message: str) -> DshRefused:
    if code == "session/writer-held":
        return DshRefused("Another DSH process holds this session.")
    if code == "session/not-found":
        return SessionGone(message)
    return DshRefused(f"DSH refused: {message} ({code})")
