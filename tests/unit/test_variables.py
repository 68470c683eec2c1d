import pytest

from dsh_rebound.base import variables

KEY = "Zq81mWv07TfK3yXp92LbRc64NdHs5JgA"


def test_plain_variables_are_stored():
    plain = {
        "DSH_TELEMETRY_DISABLED": "1",
        "DEEPSEEK_BASE_URL": "https://api.deepseek.com/anthropic",
        "https_proxy": "http://127.0.0.1:7890",
        "NO_PROXY": "localhost,127.0.0.1,.example.com",
        "PATH": "/nix/store/0c7c96gikmzv87i7lv3vq5s1cmfjd6zf-node/bin:/usr/bin",
        "ANYTHING_EMPTY": "",
    }
    assert variables.storable(plain, [KEY]) == plain


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DEEPSEEK_API_KEY", "short"),
        ("DSH_SPEECH_TOKEN", "1"),
        ("MY_SETTING", "harmless"),
        ("HTTPS_PROXY", "http://me:pw@proxy:3128"),
        ("HTTPS_PROXY", "me:pw@proxy:3128"),
        ("DEEPSEEK_BASE_URL", "https://gateway/v1?k=abc"),
        ("DEEPSEEK_BASE_URL", "https://gateway/3f2b8c1e-77aa-4c1d-9e0f-5a6b7c8d9e0f/v1"),
        ("NODE_OPTIONS", f"--title={KEY}"),
        ("NODE_OPTIONS", f"--title={KEY[::-1]}"),
        ("DSH_TELEMETRY_DISABLED", KEY[::-1]),
    ],
)
def test_nothing_that_could_be_a_secret_is_stored(name, value):
    assert variables.storable({name: value}, [KEY]) == {}


def test_only_a_sessions_own_variables_do_not_matter():
    session = """_ SHLVL PWD TERM TERM_PROGRAM TMUX_PANE LS_COLORS SSH_AUTH_SOCK XDG_SESSION_ID DISPLAY
        DBUS_SESSION_BUS_ADDRESS __CF_USER_TEXT_ENCODING npm_config_cache VSCODE_IPC_HOOK_CLI WT_SESSION"""
    work = "DEEPSEEK_API_KEY DSH_TELEMETRY_DISABLED NPM_TOKEN HTTPS_PROXY DATABASE_URL MY_SETTING"
    assert list(filter(variables.matters, f"{session} {work}".split())) == work.split()
