"""DSH's command line: taking it apart, and putting it together for another boot."""

import os
from pathlib import Path

import msgspec

_WITH_VALUE = ("--profile", "--patch", "--from-default-profile")


class Command(msgspec.Struct, frozen=True):
    program: tuple[str, ...]
    """The executable, with Node's flags and the script where there are any."""
    profile: str
    patches: tuple[str, ...] = ()
    app: tuple[str, ...] = ()
    """The web app's own arguments."""

    def option(self, name: str) -> str | None:
        """The last value given for an option of the app."""
        value = None
        for index, word in enumerate(self.app):
            if word == name and index + 1 < len(self.app):
                value = self.app[index + 1]
            elif word.startswith(f"{name}="):
                value = word.partition("=")[2]
        return value

    @property
    def port(self) -> str:
        """The one that it asks for. "0" is any."""
        return self.option("--port") or "3080"

    def arguments(self, port: int) -> list[str]:
        """What follows the program to boot again on `port`, opening no tab and wiping nothing."""
        app = list(self.app)
        asked = self.option("--port")
        if asked is not None and asked.lstrip("0") != str(port):
            for index, word in enumerate(self.app):
                if word.startswith("--port="):
                    app[index] = f"--port={port}"
                elif index and self.app[index - 1] == "--port":
                    app[index] = str(port)
        if "--no-open" not in app:
            app.append("--no-open")
        # The short spelling keeps `pkill -f "dsh web"` working.
        short = self.profile != "plugin" and not self.profile.startswith("-")
        profile = [self.profile] if short else ["--profile", self.profile]
        return [*profile, *(word for patch in self.patches for word in ("--patch", patch)), *app]


def parse(program: list[str], arguments: list[str]) -> Command | None:
    """Read arguments as DSH's launcher does. None if they boot no profile."""
    rest = list(arguments)
    if rest and not rest[0].startswith("-"):
        if rest[0] == "plugin":
            return None
        rest.insert(0, "--profile")
    profile, patches = None, []
    while rest and (name := rest[0].partition("=")[0]) in _WITH_VALUE:
        _, inline, value = rest.pop(0).partition("=")
        if not inline:
            if not rest:
                return None
            value = rest.pop(0)
        if name == "--profile":
            profile = value
        elif name == "--patch":
            patches.append(value)
    if not profile:
        return None
    return Command(tuple(program), profile, tuple(patches), tuple(rest))


class Launch(msgspec.Struct, frozen=True):
    """How a DSH was started. Its environment holds API keys: keep it in memory only."""

    command: Command
    cwd: str
    env: dict[str, str]

    def __repr__(self) -> str:
        return f"Launch({self.command}, {self.cwd})"

    @property
    def home(self) -> Path:
        user = self.env.get("USERPROFILE" if os.name == "nt" else "HOME") or str(Path.home())
        home = self.env.get("DSH_HOME", "").strip() or "~/.dsh"
        if home == "~" or home.startswith(("~/", "~\\")):
            home = user + home[1:]
        # Node reads each byte that is not UTF-8 as a replacement mark, and uses that folder.
        return Path(os.fsencode(Path(self.cwd, home)).decode(errors="replace")).resolve()

    def argv(self, port: int) -> list[str]:
        return [*self.command.program, *self.command.arguments(port)]
