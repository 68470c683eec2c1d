"""One quick-boot cache for many scratch users, so that each boots as one who has restarted before."""

import shutil
from pathlib import Path

from dsh_rebound.base import files, paths
from tests.support.world import World


class BootCache:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(paths.shipped("native_host/preload"), folder / "preload")
        shutil.copy(Path(__file__).with_name("warm.cjs"), folder)
        (folder / "cache").mkdir()
        with self.share(World()) as world:
            dsh = world.start()
            world.finished(world.new_session("hello"))
            dsh.terminate()
            dsh.wait()

    def share(self, box):
        box.dsh_env["NODE_OPTIONS"] += f' --require "{(self.folder / "warm.cjs").as_posix()}"'
        if isinstance(box, World):
            files.private_dir(box.state)
            (files.private_dir(box.state / "quick-boot") / "cache").symlink_to(
                self.folder / "cache"
            )
        return box
