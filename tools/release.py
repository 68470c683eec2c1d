"""Build the wheel and both stores' packages: `uv run python -m tools.release [FOLDER]`."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from dsh_rebound import __version__

ROOT = Path(__file__).parent.parent
# What each store refuses or has no use for.
_LEFT_OUT = {
    "chrome": ("key", "browser_specific_settings", "background.scripts", "action.default_area"),
    "firefox": ("key", "minimum_chrome_version", "background.service_worker"),
}


def package(browser: str, folder: Path) -> Path:
    source, target = ROOT / "extension", folder / f"dsh-rebound-{__version__}-{browser}.zip"
    manifest = json.loads((source / "manifest.json").read_bytes())
    for dotted in _LEFT_OUT[browser]:
        section, _, name = dotted.rpartition(".")
        del (manifest[section] if section else manifest)[name]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", json.dumps(manifest, indent=2))
        for file in sorted(source.glob("*/**/*.*")):
            archive.write(file, file.relative_to(source))
    return target


if __name__ == "__main__":
    output = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist"
    subprocess.run(["uv", "build", "--wheel", "--out-dir", output, ROOT], check=True)
    for name in _LEFT_OUT:
        print(package(name, output))
