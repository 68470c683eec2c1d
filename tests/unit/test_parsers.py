import json
import os

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.processes import Pid
from dsh_rebound.base.redact import printable, redact, secrets_of
from dsh_rebound.dsh import address
from dsh_rebound.dsh.api import route
from dsh_rebound.dsh.api.v0_2 import log_entries
from dsh_rebound.dsh.process import command
from dsh_rebound.protocol import requests

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3)
    ),
    max_leaves=8,
)
WORDS = ["web", "--profile", "--profile=a", "--patch", "x.yml", "--port", "0", "--port=0", "80"]
WORDS += ["--from-default-profile", "--from-default-profile=web", "--no-open", "--host", "::1"]


@pytest.mark.parametrize(
    ("given_words", "replayed"),
    [
        ("web", "web --no-open"),
        (
            "--profile=web --patch a --patch=b --port=0",
            "web --patch a --patch b --port=4000 --no-open",
        ),
        ("mine --from-default-profile web --no-open --port 0", "mine --no-open --port 4000"),
        ("web --trusted-host a b", "web --trusted-host a b --no-open"),
    ],
)
def test_a_command_is_replayed_with_its_port_pinned_and_no_wipe(given_words, replayed):
    assert command.parse([], given_words.split()).arguments(4000) == replayed.split()


@given(st.lists(st.sampled_from(WORDS), max_size=8))
def test_replaying_a_replayed_command_changes_nothing(words):
    if (parsed := command.parse([], words)) and parsed.app[-1:] != ("--port",):
        once = parsed.arguments(4000)
        again = command.parse([], once)
        assert (again.profile, again.patches) == (parsed.profile, parsed.patches)
        assert again.arguments(4000) == once or "--port --port" in " ".join(words)


@given(st.text() | st.text("htps:/[]@?=.1a%", max_size=30).map("http://".__add__))
def test_any_text_is_an_address_that_reads_back_or_a_clear_error(text):
    try:
        parsed = address.parse(text)
    except ReboundError as error:
        assert error.code == "bad_url"
    else:
        assert address.parse(parsed.url) == parsed and parsed.key.replace("-", "").isalnum()


def test_spellings_of_one_place_share_a_key_but_not_a_login():
    one, other = address.parse("LOCALHOST:3080?token=t"), address.parse("http://127.0.0.1:3080/")
    assert (one.key, one.token) == (other.key, "t")
    cookies = {address._cookie_name("localhost:3080"): "mine", "session": "someone else's"}
    assert one.login_in(cookies).endswith("=mine") and other.login_in(cookies) is None


KINDS = ["turn/end", "turn/start", "agent/inbox/spliced", "tool/result", "assistant/message", "new"]


@given(
    st.sampled_from(KINDS),
    st.dictionaries(st.sampled_from(["turn", "reason", "message", "target", "inserted"]), anything),
)
def test_an_event_of_any_shape_is_read_or_gives_the_one_error(kind, data):
    try:
        assert log_entries.parse({"type": kind, "seq": 3, "time": 0, "data": data}).seq == 3
    except ReboundError as error:
        assert error.code == "unknown_api"


def test_half_an_emoji_from_dsh_is_replaced_and_nothing_else_is():
    assert route.decode(rb'["a\ud83d", "\\ud83d", "\\\ude00"]') == [
        "a\ufffd",
        "\\ud83d",
        "\\\ufffd",
    ]
    assert route.decode(json.dumps("😀")) == "😀"


@given(
    st.binary(max_size=40)
    | st.dictionaries(st.sampled_from(["op", "url", "id", "now"]), anything).map(
        lambda d: json.dumps({"v": 1, "op": "restart"} | d)
    )
)
def test_any_message_is_a_request_or_a_clear_error(text):
    requests.request_id(text)
    try:
        assert requests.decode(text).v == requests.VERSION
    except ReboundError as error:
        assert error.code in ("bad_message", "version_mismatch")


@given(st.text(), st.from_regex(r"[A-Za-z0-9_-]{20,40}", fullmatch=True))
def test_secrets_and_escape_sequences_never_get_through(noise, secret):
    for line in (
        f"http://h/?token={secret}",
        f"Bearer {secret}",
        f'"api_key": "{secret}"',
        f"https://me:{secret}@h",
    ):
        assert secret not in redact(f"{line} {noise}")
    assert not {"\x1b", "\r", "\x9b"} & set(printable(noise + "\x1b]0;title\x07\r"))


@given(st.from_regex(r"([A-Z][0-9][a-z]){8,20}", fullmatch=True), st.data())
def test_no_excerpt_of_a_known_secret_gets_through(secret, data):
    start = data.draw(st.integers(0, len(secret) - 6))
    piece = secret[start : data.draw(st.integers(start + 6, len(secret)))]
    assert redact(f"at ... {piece} ... there", [secret]) == "at ... [redacted] ... there"


def test_ordinary_values_words_and_folders_are_left_readable():
    environment = {
        "PATH": "/nix/store/0a1b2c3d4e5f6g7h8i9j0k1l2m3n4o5p-node/bin",
        "PWD": "/home/someone/project",
        "XAUTHORITY": "/home/someone/.Xauthority",
        "ASK_PASSWORD": "false",
        "DB_PASS": "root",
        "MY_SECRET": "correct horse battery staple",
        "MODEL": "deepseek-v3-0324-preview-128k",
        "DATABASE_URL": "postgres://app:s3cr3tpw@localhost/app",
    }
    secrets = list(secrets_of(environment))
    line = "false: the correct model deepseek-v3-0324-preview-128k in /home/someone/project/chroot"
    assert redact(line, secrets) == line
    assert redact("root s3cr3tpw", secrets) == "[redacted] [redacted]"


def test_only_the_very_same_process_is_found():
    me = Pid.of(psutil.Process())
    assert me.process().pid == os.getpid()
    others = [Pid(me.number, me.started + 1), Pid(-1, 0), Pid(0, 0), Pid(2**70, 0)]
    assert [pid.process() for pid in others] == [None] * 4
