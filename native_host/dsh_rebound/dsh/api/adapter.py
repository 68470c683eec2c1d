"""The one interface to DSH. Every method may raise the errors in `errors.py`."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator

import msgspec

from dsh_rebound.dsh.api.bridge import Bridge
from dsh_rebound.dsh.api.events import Event, Inbox, Message
from dsh_rebound.dsh.api.route import Route
from dsh_rebound.dsh.api.updates import Update

PATIENCE_SECONDS = 2
"""How long a DSH that is well may take over a small request."""


class Tail(msgspec.Struct):
    """The end of a session's log, and the session's queue and title after it."""

    events: list[Event]
    inbox: Inbox
    title: str
    whole: bool
    """The events reach back to the start of the log."""


class Feed(ABC):
    """A live connection to one boot."""

    @abstractmethod
    def updates(self) -> AsyncGenerator[Update, None]:
        """Ends when DSH hangs up."""

    @abstractmethod
    def follow(self, session: str) -> None:
        """Ask for a snapshot and all later updates. This loads a session that is not loaded."""

    @abstractmethod
    def unfollow(self, session: str) -> None: ...

    @abstractmethod
    async def answers(self, seconds: float) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...


class Adapter(ABC):
    """A DSH as it is reached by one route."""

    def __init__(self, route: Route) -> None:
        self.route = route

    @abstractmethod
    async def is_dsh(self) -> bool:
        """Needs no login."""

    @abstractmethod
    async def log_in(self, token: str) -> bool:
        """Exchange a token for the route's cookie."""

    @abstractmethod
    async def connect(self) -> Feed | None:
        """None while DSH is still booting."""

    @abstractmethod
    async def check_api(self) -> None:
        """Raise UnknownApi if a DSH that seems to boot for ever is in fact of another kind."""

    @abstractmethod
    async def find_bridge(self) -> Bridge | None: ...

    @abstractmethod
    async def await_ready(self) -> bool:
        """Wait up to a second for the boot to end. False at once if no bridge has loaded yet."""

    @abstractmethod
    async def active_plugins(self) -> list[str]: ...

    @abstractmethod
    async def recent_sessions(self, count: int) -> list[str]:
        """Root sessions, latest first."""

    @abstractmethod
    async def tail(self, session: str) -> Tail:
        """Read without waking the session or taking its lock."""

    @abstractmethod
    async def read_further(self, session: str, tail: Tail) -> None:
        """Add earlier events to the tail."""

    @abstractmethod
    async def say(self, session: str, key: str, text: str) -> None:
        """Send fixed text of ours, ahead of the queue. DSH takes it for the user's own words."""

    @abstractmethod
    async def resend(self, session: str, message: Message, lost_file: str, *, first: bool) -> None:
        """Send a user's message again. The text `lost_file` stands in for a file."""

    @abstractmethod
    async def cancel(self, session: str) -> None:
        """What the Stop button does."""

    @abstractmethod
    async def goal_armed(self, session: str) -> bool: ...

    @abstractmethod
    async def rearm_goal(self, session: str, *, paused_by_us: bool) -> None:
        """DSH pauses a goal whose turn is cancelled."""

    @abstractmethod
    async def terminals(self, session: str) -> dict[str, str]:
        """The title of each that is open, by its ID."""
