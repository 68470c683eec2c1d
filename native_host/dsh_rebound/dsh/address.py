"""The URL of a DSH, as a tab or a person gives it."""

import base64
import hashlib
import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.redact import redact

_PORTS = {"http": 80, "https": 443}
_LONGEST = 2048
_LOGIN_PREFIX = "dsh-auth-"


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = "/"
    token: str = field(default="", repr=False, compare=False)

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def key(self) -> str:
        """The same for every spelling of one place, and usable as a folder name."""
        if self.host in ("localhost", "127.0.0.1", "::1") and self.path == "/":
            return str(self.port)
        place = hashlib.sha256(f"{self.host}{self.path}".encode()).hexdigest()[:10]
        return f"{self.port}-{place}"

    def login_in(self, cookies: dict[str, str]) -> str | None:
        """The `Cookie` header for this address alone, out of cookies of any port."""
        # Over HTTPS the name depends on whether DSH or a proxy in front of it does the TLS.
        audiences = (self.authority, f"{self.scheme}://{self.authority}")
        names = [_cookie_name(audience) for audience in audiences]
        return "; ".join(f"{name}={cookies[name]}" for name in names if name in cookies) or None


def _cookie_name(audience: str) -> str:
    digest = hashlib.sha256(audience.encode()).digest()
    return _LOGIN_PREFIX + base64.urlsafe_b64encode(digest).decode().rstrip("=")


def login_among(set_cookies: Iterable[str]) -> str:
    """A proxy may set cookies of its own beside DSH's."""
    return next((c.partition(";")[0] for c in set_cookies if c.startswith(_LOGIN_PREFIX)), "")


def parse(url: str) -> Address:
    try:
        if len(url) > _LONGEST:
            raise ValueError(f"it is longer than {_LONGEST} characters")
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme not in _PORTS or not parts.hostname or parts.port == 0:
            raise ValueError("it needs http or https, a host and a real port")
        if not all("!" <= character <= "~" for character in parts.hostname + parts.path):
            raise ValueError("it holds a space or a character that must be escaped")
        token = parse_qs(parts.query).get("token", [""])[0]
        path = parts.path.removesuffix("index.html").rstrip("/") + "/"
        host = parts.hostname.encode("idna").decode()
        return Address(parts.scheme, host, parts.port or _PORTS[parts.scheme], path, token)
    except ValueError as error:
        raise ReboundError(
            "bad_url", f"{redact(url[:200])!r} is not the URL of a DSH: {error}."
        ) from error
