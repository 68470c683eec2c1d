"""Whatever answers at DSH's address, a request ends with a response or one clear error."""

import asyncio

import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.errors import DshTimedOut, DshUnreachable
from dsh_rebound.dsh.api.route import Route
from dsh_rebound.dsh.api.v0_2.calls import Dsh02

OK = b"HTTP/1.1 200 OK\r\n"


def ask(answer, *, body=None, cookie="", token=""):
    """The response and what the server heard. With no answer, the server stays silent."""
    heard = []

    async def serve(reader, writer):
        heard.append(
            await reader.readuntil(b"\r\n\r\n") + (await reader.read(1 << 16) if body else b"")
        )
        writer.write(answer) if answer is not None else await reader.read()
        writer.close()

    async def exchange():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            route = Route(
                Address("http", "127.0.0.1", server.sockets[0].getsockname()[1], "/tools/")
            )
            route.cookie = cookie
            if token:
                return await Dsh02(route).log_in(token) and route.cookie
            return await route.request("api/x", body, seconds=0.1 if answer is None else 30)

    return asyncio.run(exchange()), heard[0]


@pytest.mark.parametrize(
    "answer",
    [
        OK + b"Content-Length: 4\r\n\r\nword",
        OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nw\r\n3\r\nord\r\n0\r\n\r\n",
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\nword",
    ],
)
def test_each_way_of_framing_an_answer_is_read(answer):
    response, heard = ask(answer, body={"text": "中文"}, cookie="login=1")
    assert (response.status_code, response.content) == (200, b"word")
    assert heard.startswith(b"POST /tools/api/x ") and b"cookie: login=1\r\n" in heard
    assert heard.endswith('\r\n\r\n{"text":"中文"}'.encode())


def test_the_login_is_told_from_the_cookie_of_a_proxy_in_front():
    cookies = [b"route=a", b"dsh-auth-x=token; HttpOnly", b"affinity=b"]
    login, _ = ask(
        OK + b"".join(b"Set-Cookie: %s\r\n" % each for each in cookies) + b"\r\n", token="t"
    )
    assert login == "dsh-auth-x=token"


@pytest.mark.parametrize(
    "answer", [None, b"", b"SSH-2.0-OpenSSH\r\n\r\n", OK + b"Content-Length: 9\r\n\r\nhalf"]
)
def test_silence_a_hang_up_and_another_protocol_are_no_answer(answer):
    with pytest.raises(DshTimedOut if answer is None else DshUnreachable, match="did not answer"):
        ask(answer)


def test_a_cookie_cannot_add_a_header_and_is_not_quoted():
    with pytest.raises(ReboundError) as refusal:
        ask(OK + b"\r\n", cookie="secret\r\nOrigin: elsewhere")
    assert "secret" not in refusal.value.message
