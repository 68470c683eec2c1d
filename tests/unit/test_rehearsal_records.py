"""Safe mode and rollback when their records are deleted, damaged or from version 0.1.1."""

import json
import shutil
import sys

import pytest

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.process.command import Command, Launch
from dsh_rebound.dsh.profile import yaml_reader
from dsh_rebound.repair import safe_mode
from dsh_rebound.repair.repairs import Repairs
from tests.support.corpus import write

ROWS = "- insert: [{id: a, name: ./a.mjs}]\n"
BROKEN = "- [oops\n"
MANIFEST = '{"dsh": {"profile": {"bundles": ["pack"]}}}'
# As version 0.1.1 wrote them, with the digest of "[]\n".
OLD_SWAP = (
    '{"path":"FILE","kept_as":"FILE.rebound-20260101-120000","written":"cb4fc668bbd157b89c84e199"}'
)
OLD_SAFE_MODE = f'{{"version":1,"off":["FILE","a"],"blocks":["PATCH"],"swaps":[{OLD_SWAP}]}}'
OLD_UNDO = f'{{"version":1,"swaps":[{OLD_SWAP}]}}'
MARKED_ROW = '- {"dsh-rebound": "safe-mode", "id": "a", "disabled": true}\n'


class Home:
    """One plugin, one bundle and one broken file, so that safe mode does all that it can do."""

    def __init__(self, root):
        self.path, self.state = root / "dsh", root / "state"
        self.patch = write(self.path / "cordis.patch.yml", ROWS)
        self.broken = write(self.path / "profiles/web/cordis.patch.yml", BROKEN)
        self.manifest = write(self.path / "profiles/web/package.json", MANIFEST)
        self.launch = Launch(Command((sys.executable,), "web"), str(root), {"DSH_HOME": "dsh"})
        self.repairs = Repairs(self.launch, self.state)
        self.before = self.users_files()

    def users_files(self):
        found = (path for path in self.path.rglob("*") if path.parent.name != "rebound")
        return {path: path.read_bytes() for path in found if path.is_file()}

    def copies(self):
        return sorted(map(str, self.path.rglob("*.rebound-*")))

    def as_left_by_0_1_1(self, name, record):
        write(self.broken.with_name("cordis.patch.yml.rebound-20260101-120000"), BROKEN)
        write(self.broken, "[]\n")
        record = record.replace("FILE", str(self.broken)).replace("PATCH", str(self.patch))
        return write(self.state / name, record)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def refusal(action, code):
    with pytest.raises(ReboundError) as caught:
        action()
    assert caught.value.code == code
    return caught.value.message


@pytest.mark.parametrize("uninstall", [False, True])
def test_safe_mode_outlives_the_state_folder(home, uninstall):
    off = home.repairs.enter_safe_mode([])
    shutil.rmtree(home.state)
    assert home.repairs.safe_mode() == off == [str(home.broken), "pack", "a"]
    if uninstall:
        assert safe_mode.leave_everywhere([home.path], []) == [safe_mode.Ended(was_on=True)]
    else:
        assert home.repairs.leave_safe_mode() == []
    assert home.users_files() == home.before
    assert refusal(home.repairs.leave_safe_mode, "not_found") == "Safe mode is not on."


def test_uninstall_finds_a_home_that_only_safe_mode_knows(home):
    home.repairs.enter_safe_mode([])
    assert safe_mode.leave_everywhere([], [home.state])
    assert home.users_files() == home.before
    assert not safe_mode.leave_everywhere([home.path], [home.state])


def test_with_no_record_at_all_the_rows_still_count(home):
    home.repairs.enter_safe_mode([])
    shutil.rmtree(home.path / "rebound")
    assert home.repairs.safe_mode() == ["a"]
    assert home.repairs.leave_safe_mode() == home.copies() != []
    assert home.patch.read_text() == ROWS


def test_rows_removed_by_hand_are_no_longer_shown(home):
    home.broken.unlink()
    home.repairs.enter_safe_mode(["a"])
    home.patch.write_text(ROWS)
    assert home.repairs.safe_mode() == []
    refusal(home.repairs.leave_safe_mode, "not_found")


@pytest.mark.parametrize("enter_again", [False, True])
def test_the_rows_leave_a_file_that_was_broken_meanwhile(home, enter_again):
    home.repairs.enter_safe_mode([])
    home.patch.write_text(home.patch.read_text() + BROKEN)
    if enter_again:
        home.repairs.enter_safe_mode([])
    assert home.repairs.leave_safe_mode() == home.repairs.safe_mode() == []
    assert home.patch.read_text() == ROWS + BROKEN


def test_a_deleted_copy_is_named(home):
    home.repairs.enter_safe_mode([])
    next(home.manifest.parent.glob("package.json.rebound-*")).unlink()
    assert f"{home.manifest} could not" in refusal(home.repairs.leave_safe_mode, "not_found")
    assert (home.repairs.safe_mode(), home.broken.read_text()) == ([], BROKEN)


def test_asking_for_safe_mode_parses_nothing_while_it_is_off(home, monkeypatch):
    monkeypatch.delattr(yaml_reader, "parse")
    assert home.repairs.safe_mode() == []


FOREIGN_COPY = '{"version": 1, "swaps": [{"path": "/a", "kept_as": "/b", "written": ""}]}'


@pytest.mark.parametrize("damage", ["", '{"version": 1, "off": 3}', FOREIGN_COPY])
@pytest.mark.parametrize("name", ["dsh/rebound/safe-mode-web.json", "state/safe-mode.json"])
def test_leaving_clears_a_damaged_record_and_names_the_copies(tmp_path, home, name, damage):
    home.repairs.enter_safe_mode([])
    (home.path / "rebound/safe-mode-web.json").unlink()
    record = write(tmp_path / name, damage)
    message = refusal(home.repairs.safe_mode, "damaged_state")
    assert str(record) in message and "--leave-safe-mode" in message
    home.repairs.remember({home.patch: ROWS}, set())
    assert not home.repairs.good_config() and not home.repairs.rollback_preview().available
    assert home.repairs.leave_safe_mode() == home.copies() != []
    assert (home.repairs.safe_mode(), home.patch.read_text()) == ([], ROWS)


def test_a_record_from_a_newer_version_is_left_alone(home):
    record = write(home.path / "rebound/safe-mode-web.json", '{"version": 2}')
    refusal(home.repairs.leave_safe_mode, "version_mismatch")
    assert record.exists()


@pytest.mark.parametrize("then", ["leave", "enter again", "uninstall"])
def test_safe_mode_entered_by_0_1_1_can_be_left(home, then):
    old = home.as_left_by_0_1_1("safe-mode.json", OLD_SAFE_MODE)
    home.patch.write_text(ROWS + MARKED_ROW)
    assert home.repairs.safe_mode() == [str(home.broken), "a"]
    if then == "enter again":
        assert home.repairs.enter_safe_mode(["pack"]) == [str(home.broken), "a", "pack"]
        shutil.rmtree(home.state)
    if then == "uninstall":
        safe_mode.leave_everywhere([], [home.state])
    else:
        assert home.repairs.leave_safe_mode() == []
    assert home.users_files() == home.before and not old.exists()


def test_a_rollback_made_by_0_1_1_can_be_undone(home):
    home.as_left_by_0_1_1("undo-rollback.json", OLD_UNDO)
    assert home.repairs.rollback_preview().undo_available
    assert home.repairs.undo_rollback() == []
    assert home.users_files() == home.before
    assert not home.repairs.rollback_preview().undo_available


def roll_back(home):
    home.repairs.remember({home.broken: "[]\n"}, set())
    home.repairs.rollback()


def test_undoing_a_rollback_needs_no_state_folder(home):
    roll_back(home)
    shutil.rmtree(home.state, ignore_errors=True)
    assert home.repairs.undo_rollback() == [] and home.users_files() == home.before


def test_a_damaged_undo_record_names_the_copies_once(home):
    roll_back(home)
    write(home.path / "rebound/undo-rollback-web.json", "{")
    assert home.copies()[0] in refusal(home.repairs.undo_rollback, "damaged_state")
    refusal(home.repairs.undo_rollback, "not_found")


def test_a_damaged_last_good_config_blocks_only_the_rollback(home):
    record = write(home.path / "rebound/last-good-web.json", json.dumps({"version": 1}))
    assert str(record) in refusal(home.repairs.rollback, "damaged_state")
    assert str(record) in home.repairs.rollback_preview().diff
    assert home.repairs.enter_safe_mode([]) and home.repairs.leave_safe_mode() == []
    roll_back(home)
    assert home.broken.read_text() == "[]\n"
