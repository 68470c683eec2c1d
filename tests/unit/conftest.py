import pytest


@pytest.fixture
def scratch_user(tmp_path, monkeypatch):
    """For code that runs in the test's own process."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CONFIG", "DATA", "STATE"):
        monkeypatch.delenv(f"XDG_{name}_HOME", raising=False)
    return tmp_path
