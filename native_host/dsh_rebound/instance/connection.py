"""A logged-in connection to one boot."""

import asyncio

from dsh_rebound.dsh.api.adapter import Adapter, Feed
from dsh_rebound.dsh.api.bridge import Bridge
from dsh_rebound.dsh.api.mirror import Mirror


class DshConnection:
    def __init__(self, api: Adapter, feed: Feed, bridge: Bridge | None) -> None:
        self.api, self.feed, self.bridge = api, feed, bridge
        self.mirror = Mirror(feed)
        self.surveyed_at = 0.0
        """When we last asked for the terminals."""
        self.plugins_listed = self.ended = False
        self.settled = asyncio.Event()
        """Set once the pending resumes are delivered or held, or the connection has ended."""
        self.resumed: list[str] = []
        """The sessions that we have woken."""

    async def find_bridge(self) -> None:
        """The bridge can be added or removed while DSH runs."""
        self.bridge = await self.api.find_bridge()
