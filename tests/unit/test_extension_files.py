"""What the extension, the bridge and the Python side must agree on."""

import base64
import hashlib
import json
import re
import zipfile
from typing import get_args

import pytest

from dsh_rebound import __version__
from dsh_rebound.base import paths, settings_file
from dsh_rebound.base.errors import Code
from dsh_rebound.protocol import verdict, views
from tools import bridge_data, protocol_types, release

EXTENSION = paths.shipped("extension")


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("generator", [protocol_types, bridge_data])
def test_the_generated_files_are_current(generator):
    assert generator.TARGET.read_text(encoding="utf-8") == generator.source()


def test_versions_and_ids_agree():
    manifest, hosts = read(EXTENSION / "manifest.json"), paths.shipped("manifests")
    bridge = read(paths.shipped("native_host/bridge") / "package.json")
    assert manifest["version"] == bridge["version"] == __version__
    digest = hashlib.sha256(base64.b64decode(manifest["key"])).hexdigest()[:32]
    extension_id = digest.translate(str.maketrans("0123456789abcdef", "abcdefghijklmnop"))
    assert read(hosts / "chromium.json")["allowed_origins"] == [
        f"chrome-extension://{extension_id}/"
    ]
    gecko = manifest["browser_specific_settings"]["gecko"]["id"]
    assert read(hosts / "firefox.json")["allowed_extensions"] == [gecko]


def test_every_message_exists_in_both_languages_with_the_same_blanks():
    english, chinese = (
        read(EXTENSION / f"_locales/{tag}/messages.json") for tag in ("en", "zh_CN")
    )

    def blanks(messages):
        return {
            key: set(re.findall(r"\{\w+\}", entry["message"])) for key, entry in messages.items()
        }

    assert blanks(english) == blanks(chinese)
    source = "".join(file.read_text(encoding="utf-8") for file in EXTENSION.glob("*/*.[jh]*[sl]"))
    wanted = set(re.findall(r"""(?:\bt\('|data-text=")(\w+)['"]""", source))
    for prefix, values in [
        ("phase", get_args(views.Phase)),
        ("state", get_args(views.State)),
        ("reason", get_args(views.Reason)),
        ("work", get_args(views.WorkKind)),
        ("stage", get_args(verdict.Stage)),
        ("setting", set(settings_file.schemas()) - {"version"}),
    ]:
        wanted |= {f"{prefix}_{value}".replace(".", "_") for value in values}
    assert wanted <= set(english)
    codes = {key.removeprefix("error_") for key in english if key.startswith("error_")}
    assert codes - set(get_args(Code)) == {"other", "host_missing"}


def test_each_stores_package_holds_every_file_and_only_its_own_keys(tmp_path):
    files = {f.relative_to(EXTENSION).as_posix() for f in EXTENSION.rglob("*") if f.is_file()}
    for browser, background in (("chrome", "service_worker"), ("firefox", "scripts")):
        with zipfile.ZipFile(release.package(browser, tmp_path)) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            assert set(archive.namelist()) == files
        assert set(manifest["background"]) == {background, "type"} and "key" not in manifest
