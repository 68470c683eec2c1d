"""Failures that the rehearsal itself causes, by withholding what a real boot has."""

import os
import re

from dsh_rebound.dsh.profile.credentials import DUMMY
from dsh_rebound.protocol.verdict import Finding
from dsh_rebound.rehearsal.trials.confine import Tool

_NETWORK = re.compile(
    r"ENETUNREACH|EHOSTUNREACH|ENOTFOUND|EAI_AGAIN|ECONNREFUSED|EADDRNOTAVAIL|fetch failed"
    r"|Could not resolve host|Network is unreachable"
)
_REFUSED = re.compile(r"EROFS|Read-only file system|(?:connect|listen|bind) (?:EACCES|EPERM)")
_MISSING = re.compile(r"ENOENT: [^\n']*'([^\n]+?)'")
_NEVER_THE_SANDBOX = (
    "syntax",
    "client_syntax",
    "missing_module",
    "missing_service",
    "bad_shape",
    "bad_yaml",
)


def sandbox_cause(
    finding: Finding, tool: Tool | None, online: bool, withheld: set[str]
) -> str | None:
    """How the sandbox caused this failure. None if a real boot would fail too."""
    text = finding.message
    if finding.kind in _NEVER_THE_SANDBOX or finding.stage == "config":
        return None
    if _NETWORK.search(text) or (online and finding.kind in ("hang", "leak", "inconclusive")):
        return "It needs the network, which a rehearsal does not have."
    if tool and (_REFUSED.search(text) or (tool == "sandbox-exec" and "EPERM" in text)):
        return "It writes or connects outside the rehearsal's scratch folder."
    if tool != "bwrap" and "EADDRINUSE" in text:
        return "Its port is taken, presumably by the running DSH."
    if (missing := _MISSING.search(text)) and os.path.exists(missing[1]):  # noqa: PTH110
        return "It reads a file that a rehearsal does not show it."
    if DUMMY in text or withheld.intersection(re.findall(r"\w+", text)):
        return "It needs a real credential, and a rehearsal has only dummies."
    return None


def may_need_network(finding: Finding, online: bool) -> bool:
    """Whether the plugin tried the network, then ended DSH with an error that is no clear bug."""
    bug = re.search(r"^(?:Reference|Syntax)Error\b", finding.message, re.MULTILINE)
    return online and not bug and finding.kind in ("crash", "exit")
