import re
import tomllib

import msgspec
import pytest

from dsh_rebound.base import paths, settings_file
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import Settings
from dsh_rebound.base.settings_file import SettingsFile


@pytest.fixture
def file(scratch_user):
    paths.settings_file().parent.mkdir(parents=True)
    return paths.settings_file()


def test_the_template_shows_every_setting_with_its_default():
    text = re.sub(r"(?m)^# (\w+ = )", r"\1", settings_file._TEMPLATE.read_text())
    assert tomllib.loads(text) == msgspec.json.decode(msgspec.json.encode(Settings()))


def test_saving_keeps_comments_and_line_endings_and_a_first_save_is_commented(file):
    store = SettingsFile()
    store.change({"recovery.policy": "safe", "language": "en"})
    assert store().recovery.policy == "safe" and "# loop_guard = true" in file.read_text()
    assert store().language == "en"

    file.write_bytes("\ufeff# 我的\r\n[recovery]\r\npolicy = 'safe' # why\r\n".encode())
    store.change({"recovery.policy": "long-task", "approval.required": False})
    assert (
        "# 我的\r\n[recovery]\r\npolicy = 'long-task' # why\r\n\r\n" in file.read_bytes().decode()
    )
    store.change({"approval.required": None, "texts.after_loop": None})
    assert store().approval.required and store().recovery.policy == "long-task"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (
            b"[recovery]\npolicy = 'Safe'",
            "recovery.policy must be one of balanced, long-task, manual, safe",
        ),
        (b"[rehearsal]\nrounds = 9", "rehearsal.rounds must be a whole number from 1 to 4"),
        (b"[restart]\ndrain_seconds = nan", "restart.drain_seconds must be a number from 0"),
        (
            b"[approval]\nrequird = false",
            "approval.requird is not a setting. Allowed: approval.required",
        ),
        (b"[Approval]\nrequired = false", "Approval.required is not a setting"),
        (b"[restart]\ncommand = 'a b'", "restart.command must be a list"),
        (b"[nothing]", "nothing"),
        (b"a = ", "line 1"),
        ("language = 'en'".encode("utf-16"), "UTF-8"),
        (b"#" * (2 << 20), "1 MiB"),
    ],
    ids=range(10),
)
def test_a_bad_file_names_the_cause_and_the_last_good_settings_stay_in_force(file, content, said):
    file.write_text("[recovery]\npolicy = 'safe'\n")
    store = SettingsFile()
    assert store().recovery.policy == "safe"
    file.write_bytes(content)
    for keeper in (store, SettingsFile()):
        assert keeper().recovery.policy == "safe" and said in keeper.problem.message


def test_one_bad_value_saves_none(file):
    with pytest.raises(ReboundError, match="loop_repeats"):
        SettingsFile().change({"language": "en", "recovery.loop_repeats": 1})
    assert not file.exists()
