"""A DSH that the keeper reaches only through a forwarder or a reverse proxy."""

import socket
import subprocess

import pytest

from dsh_rebound.demo import user
from dsh_rebound.demo.sandbox import Sandbox, free_port, until

NGINX = """
daemon off; master_process off; pid {root}/nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path {root}; proxy_temp_path {root}; fastcgi_temp_path {root};
  uwsgi_temp_path {root}; scgi_temp_path {root};
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate {root}/tls.crt; ssl_certificate_key {root}/tls.key;
    location /tools/dsh/ {{
      proxy_pass http://127.0.0.1:{behind}/;
      proxy_http_version 1.1; proxy_buffering off;
      proxy_set_header Host $http_host;
      proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;
    }}
  }}
}}
"""


@pytest.fixture
def here():
    """Another scratch user, whose keeper does not count the world's DSH as local."""
    with Sandbox() as box:
        yield box


def listen(box, command, port):
    def accepts():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    child = box.spawn(command, env=box.env)
    until(accepts, what=command[0])
    return child


def socat(box, behind):
    port = free_port()
    ends = [f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr", f"TCP:127.0.0.1:{behind}"]
    return listen(box, ["socat", *ends], port), f"http://127.0.0.1:{port}/"


def nginx(box, behind):
    port, file = free_port(), box.root / "nginx.conf"
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout tls.key -out tls.crt"
    )
    subprocess.run(request.split(), cwd=box.root, check=True, capture_output=True)
    file.write_text(NGINX.format(root=box.root, port=port, behind=behind))
    command = ["nginx", "-e", "stderr", "-c", str(file)]
    return listen(box, command, port), f"https://127.0.0.1:{port}/tools/dsh/"


@pytest.mark.parametrize(
    "front",
    [
        pytest.param(socat, marks=pytest.mark.needs("socat")),
        pytest.param(nginx, marks=pytest.mark.needs("nginx", "openssl")),
    ],
)
def test_dsh_restarts_in_place_and_resumes_through_the_same_url(world, here, front):
    world.install_bridge()
    (world.home / "rebound/keeper.json").unlink()  # the far machine has no keeper
    world.kill(*world.running("dsh_rebound.keeper"))
    pid = world.start().pid
    proxy, url = front(here, world.port)
    cut = world.mid_answer("queued")

    def watching():
        status = user.must(here, "status", "--url", f"{url}?token={world.token}")
        return status["running"] and status

    before = until(watching)
    assert (before["urls"], before["home"]) == ([url], None)

    done = user.must(here, "restart", "--now", "--url", url)

    assert (done["mechanism"], done["pid"], done["resumed"]) == ("in-place", pid, [cut])
    assert done["boot_id"] != before["boot_id"] and proxy.poll() is None
    assert world.finished(cut, 3) == ["SLOW", "<notice>", "queued"]

    user.must(here, "stop", "--url", url)
    until(lambda: not world.dshs())


@pytest.mark.needs("socat")
def test_a_keeper_at_each_end_resumes_a_turn_once(bridged, here):
    _, url = socat(here, bridged.port)
    cut = bridged.mid_answer("one", "two")
    until(lambda: user.must(here, "status", "--url", f"{url}?token={bridged.token}")["running"])

    user.must(here, "restart", "--now", "--url", url)

    bridged.status_when(lambda status: status["login"] and not status["running"])
    assert bridged.finished(cut, 4) == ["SLOW", "<notice>", "one", "two"]


@pytest.mark.needs("socat")
def test_a_forwarder_with_no_bridge_behind_it_is_named_and_never_signalled(world, here):
    dsh = world.start()
    proxy, url = socat(here, world.port)
    for action in ("restart", "stop"):
        error = user.ask(here, action, "--url", f"{url}?token={world.token}")["error"]
        assert error["code"] == "no_mechanism"
        assert "belongs to socat" in error["message"] and "bridge" in error["message"]
    assert proxy.poll() is None and dsh.poll() is None


@pytest.mark.needs("socat")
def test_one_dsh_by_two_urls_is_one_instance(bridged):
    _, url = socat(bridged, bridged.port)
    bridged.ok("status", "--url", f"{url}?token={bridged.token}")
    [instance] = bridged.ok("status")["instances"]
    assert instance["urls"] == [bridged.url, url]
