"""No secret reaches the disk, a log, a report or a page."""

import json
import signal

import pytest

from dsh_rebound.demo.model import Refuse
from dsh_rebound.demo.sandbox import until
from dsh_rebound.protocol import requests

KEY = "Zq81mWv07TfK3yXp92LbRc64NdHs5JgA"
PRIVATE_KEY = [
    "-----BEGIN PRIVATE KEY-----",
    "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj",
    "MzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDuictGeurT8jNbvJZHtCSuYEvu",
    "Nk9z==",
    "-----END PRIVATE KEY-----",
]
TELLS_ALL = """
import { readFileSync } from 'node:fs'
export function apply() {
  for (const name of ['SERVICE_PRIVATE_KEY', 'GH_PAT', 'DB_PASS']) console.log('told', process.env[name])
  console.log('told', JSON.stringify(process.env.SERVICE_PRIVATE_KEY))
  process.on('SIGUSR2', () => console.log('later', readFileSync(process.env.DSH_HOME + '/.env', 'utf8').split('=')[1]))
}
"""


def pieces_in(text, secret):
    return [secret[at : at + 6] for at in range(len(secret) - 5) if secret[at : at + 6] in text]


def on_disk(world):
    ours = [file for file in (world.home / "rebound").rglob("*.json") if file.is_file()]
    return "\n".join([world.stored(), *(file.read_text() for file in ours)])


def test_install_stores_no_secret_and_an_upgrade_scrubs_what_was_stored(world):
    secrets = {
        "LANGCHAIN_API_KEY": "langchain-9f31",
        "USER_PASSWORD": "password-7c22",
        "LC_TOKEN": "smuggled-1e07",
        "DOCKER_HOST": "ssh://me:docker-5d90@127.0.0.1",
    }
    world.env |= secrets | {"TZ": "Asia/Shanghai"}
    world.install_bridge()
    assert not [value for value in secrets.values() if value in on_disk(world)]
    assert not secrets.keys() & world.keeper().environ().keys()

    stored, receipt = world.home / "rebound/keeper.json", world.data / "installed.json"
    clean = json.loads(stored.read_text())
    assert clean["env"]["TZ"] == "Asia/Shanghai"
    world.kill(world.keeper())
    stored.write_text(json.dumps(clean | {"env": clean["env"] | secrets}))
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"installed_at": 1}))
    world.ok("config")
    until(lambda: json.loads(stored.read_text()) == clean)


def test_what_a_plugin_prints_of_its_secrets_is_not_logged(world):
    secrets = {"SERVICE_PRIVATE_KEY": "\n".join(PRIVATE_KEY), "GH_PAT": "pat4711xyz"}
    world.dsh_env |= secrets | {"DB_PASS": "hunter2"}
    world.begin(bridge=False, command=world.with_plugin("tells", TELLS_ALL))
    world.ok("restart", "--skip-check")
    (world.home / ".env").write_text("ADDED_API_KEY=added-after-the-boot")
    world.dshs()[0].send_signal(signal.SIGUSR2)

    [log] = world.state.glob("instances/*/dsh.log")
    until(lambda: "later [redacted]" in log.read_text())
    assert log.read_text().count("told [redacted]") == 3
    for secret in (*PRIVATE_KEY[1:-1], "pat4711xyz", "hunter2"):
        assert not pieces_in(log.read_text(), secret)


@pytest.mark.needs("bwrap")
def test_the_excerpt_of_a_yaml_error_shows_no_piece_of_a_key(plain):
    plain.ok("restart", "--skip-check")
    plain.configure(restart={"start_attempts": 1})
    plain.patch(f"- {{id: llm, config: {{apiKey: {KEY}, model: some-model, more: [1, 2}}}}\n")

    shown = [plain.cli("check"), plain.cli("restart", "--skip-check"), plain.ok("logs")]
    report = plain.ask(requests.Explain(url=plain.url))

    assert "YAMLException" in report["text"] and "some-model" in report["text"]
    assert not pieces_in(json.dumps([*shown, report]) + plain.stored(), KEY)


def test_a_providers_error_that_echoes_the_key_is_redacted_everywhere(world):
    world.dsh_env["DEEPSEEK_API_KEY"] = KEY
    world.on("hello", [Refuse(401, f"Incorrect key {KEY} (begins {KEY[:9]}...)")])
    world.begin(bridge=True)
    world.new_session("hello")

    status = world.status_when(lambda status: status["decision"])

    assert "Incorrect key [redacted]" in status["decision"]["detail"]
    until(lambda: "Incorrect key" in world.stored())
    assert not pieces_in(json.dumps([status, world.ok("history")]) + on_disk(world), KEY)
