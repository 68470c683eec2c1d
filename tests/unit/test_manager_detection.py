"""Who owns DSH. Managers that can't run here give their documented answers."""

import asyncio
import json
import os
import re
from types import SimpleNamespace

import psutil
import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh import address
from dsh_rebound.instance.logs import Transcript
from dsh_rebound.mechanisms import (
    cgroups,
    containers,
    docker,
    launchd,
    own_container,
    owner,
    podman,
    systemd,
    windows_service,
)
from dsh_rebound.mechanisms.lineage import Member, tie

HERE, ID = address.parse("127.0.0.1:3080"), "c" * 64


def members(*lines):
    return [Member(line.split()) for line in ("dsh web", *lines)]


def target(monkeypatch, *lines):
    """DSH is process 100, and its parents count up from there."""
    monkeypatch.setattr(owner, "shares_namespace", lambda *_: True)
    line = members(*lines)
    processes = [SimpleNamespace(pid=100 + i, name=lambda: "host") for i in range(len(line))]
    made = owner.Target(HERE, None, processes, {})
    made.__dict__["members"] = line
    return made


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """Puts a program on the PATH that answers by the first shell pattern its arguments match."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(name, table):
        cases = "".join(f"{words}) cat <<'END'\n{said}\nEND\n;;\n" for words, said in table.items())
        (tmp_path / name).write_text(f'#!/bin/sh\ncase "$*" in\n{cases}*) exit 1;; esac\n')
        (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("parents", "expected"),
    [
        (["sh -c dsh web", "npm exec @deepseek-ai/dsh web"], "direct"),
        (["node /usr/lib/pnpm.cjs dsh"], "direct"),
        (["/bin/bash -e /opt/start.sh"], "wrapped"),
        (["doppler run -- dsh web"], "wrapped"),
        (["python3 serve.py"], "unclear"),
        (["-bash", "gnome-terminal-server"], "inside"),
        (["bash --init-file /editor/rc.sh"], "inside"),
        (["tmux new dsh web"], "inside"),
        (["sh -c dsh web", "cron -f", "cron -f"], "inside"),
    ],
)
def test_how_a_process_reaches_dsh(parents, expected):
    assert tie(members(*parents)) == expected


@pytest.mark.parametrize(
    ("rows", "owns"),
    [
        (["7 6 7 node /usr/local/bin/dsh web"], True),
        (["7 6 7 docker-init -- dsh web", "8 7 8 dsh web"], True),
        (["7 6 7 docker-init -- agent", "8 7 8 agent", "9 7 9 dsh web"], False),
        (["7 6 7 nginx: master process"], False),
        (["7 6 7 bash", "8 7 8 dsh web"], False),
        (["7 6 7 sleep infinity", "9 6 9 dsh web"], False),
        (["7 6 7 dsh web --port 4000"], False),
    ],
)
def test_a_container_owns_only_the_dsh_that_it_is_there_to_run(rows, owns):
    assert containers.runs_dsh("\n".join(["PID PPID PGID COMMAND", *rows]), 7, 3080) == owns


def test_a_docker_context_is_used_only_for_a_dsh_on_its_own_machine():
    contexts = "default false unix:///scratch/socket\nbox true ssh://me@box.test"
    assert docker.engines(contexts, HERE, {"127.0.0.1"}) == [["--host", "unix:///scratch/socket"]]
    far = address.parse("box.test:3080")
    assert docker.engines(contexts, far, {"box.test"}) == [["--context", "box"]]


@pytest.mark.parametrize(("main", "preferred"), [(100, True), (101, False), (7, None)])
def test_a_system_unit(monkeypatch, answers, main, preferred):
    monkeypatch.setattr(cgroups, "read", lambda _: "0::/system.slice/dsh.service\n")
    answers("systemctl", {"--system*show*dsh.service": f"MainPID={main}\nRestart=always"})
    claim = asyncio.run(systemd.detect(target(monkeypatch, "sh /opt/run", "/sbin/init")))
    assert (claim and claim.owner.preferred) == preferred


def test_a_dsh_that_is_process_1_beside_us_is_never_relaunched(monkeypatch):
    found = target(monkeypatch)
    found.ancestors[0].pid = 1
    with pytest.raises(ReboundError, match="main process of this container"):
        asyncio.run(own_container.detect(found))


@pytest.mark.parametrize(("main", "last_words"), [(55, "restart -- dsh.service"), (0, "} dsh")])
def test_podman_goes_through_a_unit_only_if_that_runs_the_container(answers, main, last_words):
    container = {
        "Id": ID,
        "Name": "dsh",
        "State": {"Pid": 56, "ConmonPid": 55},
        "Config": {"Labels": {"PODMAN_SYSTEMD_UNIT": "dsh.service"}},
        "HostConfig": {"NetworkMode": "pasta"},
        "NetworkSettings": {"Ports": {"80/tcp": [{"HostIp": "", "HostPort": "3080"}]}},
    }
    top = "PID PPID PGID COMMAND\n1 0 1 dsh web --port 80"
    answers("podman", {"ps*": ID, "container*": json.dumps([container], indent=4), "top*": top})
    answers("systemctl", {"*show*": f"MainPID={main}"})
    found = asyncio.run(podman.detect(owner.Target(HERE, None, [], {}))).owner
    assert found.name == "podman" and " ".join(found.restart[-1]).endswith(last_words)


def test_launchd(monkeypatch, answers):
    monkeypatch.setattr(psutil, "MACOS", True)
    job = "x = {\n\tpath = /Agents/dsh.plist\n\tstdout path = /dsh.log\n\tpid = 100\n}"
    answers("launchctl", {"list": "PID\tStatus\tLabel\n100\t0\tmy.dsh", "print?gui/*/my.dsh": job})
    found = asyncio.run(launchd.detect(target(monkeypatch, "/sbin/launchd"))).owner

    assert found.restart[0][1:] == ["kickstart", "-k", f"gui/{os.getuid()}/my.dsh"]
    assert (found.start[0][-1], found.log_files) == ("/Agents/dsh.plist", ["/dsh.log"])
    dying = "\tstate = spawn scheduled\n\tlast exit code = 3\n"
    assert re.search(found.alive_pattern, dying)["code"] == "3"
    assert not asyncio.run(launchd.detect(target(monkeypatch, "-zsh", "login", "/sbin/launchd")))


def test_a_windows_service(monkeypatch, answers):
    service = SimpleNamespace(pid=lambda: 101, name=lambda: "DSH")
    monkeypatch.setattr(psutil, "WINDOWS", True)
    monkeypatch.setattr(psutil, "win_service_iter", lambda: [service], raising=False)
    monkeypatch.setattr(windows_service, "_nssm_settings", lambda _: {"AppStdout": r"C:\dsh.log"})
    for name in ("net", "sc"):
        answers(name, {})

    def detect(host):
        return asyncio.run(windows_service.detect(target(monkeypatch, host, "services.exe")))

    found = detect(r"C:\tools\nssm.exe").owner
    assert [command[1:] for command in found.restart] == [["stop", "DSH"], ["start", "DSH"]]
    assert found.log_files == [r"C:\dsh.log"] and not detect("svchost.exe")


def test_a_log_that_shows_only_its_end_is_followed_with_no_line_lost_or_doubled():
    transcript = Transcript()
    for window in (b"a\nb\nhal", b"b\nhalf\nc\n\n", b"b\nhalf\nc\n", b"fresh\n"):
        transcript.add("source", window)
    assert transcript.text == b"a\nb\nhalf\nc\nfresh\n"
