"""A real Docker engine in namespaces of its own, and containers that run DSH."""

import json
import shlex
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

from dsh_rebound import demo
from dsh_rebound.demo.sandbox import until
from tests.support.managers import isolation
from tests.support.managers.base import Manager

_JOIN = """
echo $$ > "$0/cgroup.procs"
exec unshare --pid --kill-child --mount-proc --cgroup --ipc --uts sh -ec "$1" "$2"
"""
_BOOT = """
for folder in /run /var/lib /opt; do mount -t tmpfs tmpfs $folder; done
mkdir /run/upper /run/work
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work /etc
mount -t cgroup2 cgroup2 /sys/fs/cgroup
exec tini -- dockerd --host "$0" --iptables=false --ip-masq=false --bip 172.30.0.1/24 \
  --exec-opt native.cgroupdriver=cgroupfs --log-level warn
"""
GATEWAY, INSIDE = "172.30.0.1", "172.30.0.2"


class Docker(Manager):
    """A container on the host's network, made with `docker run`."""

    name = "docker"
    programs = ("docker", "dockerd", "containerd", "runc", "tini", "busybox", "unshare", "ip", "ps")

    @classmethod
    def lacking(cls):
        return super().lacking() or isolation.lacking()

    @classmethod
    @contextmanager
    def surroundings(cls):
        with isolation.private_network():
            yield

    def __init__(self, world, cleanup):
        super().__init__(world, cleanup)
        world.env["DOCKER_HOST"] = host = f"unix://{self.folder}/socket"
        cgroup = cleanup.enter_context(isolation.child_cgroup())
        world.spawn(["sh", "-ec", _JOIN, str(cgroup), _BOOT, host], env=world.env)
        until(lambda: self.run("docker", "info", "-f", "{{.ID}}", check=False), 60, "dockerd")
        self.run("docker", "import", self._root(), "base")
        shared = ("/usr", Path(self.command[0]).parent, Path(demo.__file__).parent)
        self.volumes = [*(f"{path}:{path}:ro" for path in shared), f"{world.root}:{world.root}"]
        if (cache := world.state / "quick-boot/cache").exists():
            self.volumes.append("{0}:{0}".format(cache.resolve().parent))
        self.variables = world.dsh_env | {"PATH": "/usr/bin:/bin"}

    def _root(self):
        root = self.folder / "root"
        for folder in ("bin", "tmp"):
            (root / folder).mkdir(parents=True)
        shutil.copy(shutil.which("busybox"), root / "bin/sh")
        for name in ("lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        with tarfile.open(archive := self.folder / "root.tar", "w") as tar:
            tar.add(root, ".")
        return archive

    def launch(self, *, options=("--restart", "unless-stopped"), command=()):
        self.run(
            *("docker", "run", "--detach", "--name", "dsh", "--network", "host", *options),
            *(f"--volume={volume}" for volume in self.volumes),
            *(f"--env={name}={value}" for name, value in self.variables.items()),
            *("--workdir", self.world.work, "base", *(command or self.command)),
        )

    def output(self):
        return self.run("docker", "logs", "dsh")

    def inspect(self, template):
        return self.run("docker", "inspect", "--format", template, "dsh")

    def pid(self):
        """The engine counts processes in its own namespace."""
        main = self.inspect("{{.State.Pid}}")
        for dsh in self.world.dshs():
            status = Path(f"/proc/{dsh.pid}/status").read_text()
            if status.partition("NSpid:")[2].split()[1] == main:
                return dsh.pid
        return int(main)

    def restarts(self):
        return self.inspect("{{.RestartCount}} {{.State.StartedAt}}")

    def restart(self):
        self.run("docker", "restart", "dsh")


class Compose(Docker):
    """A Compose service with a published port and no restart policy."""

    programs = (*Docker.programs, "docker-compose", "socat")

    def launch(self):
        world, model = self.world, self.world.model.server_port
        world.spawn(["socat", f"TCP-LISTEN:{model},bind={GATEWAY},fork", f"TCP:127.0.0.1:{model}"])
        service = {
            "image": "base",
            "container_name": "dsh",
            "network_mode": "bridge",
            "dns": "127.0.0.1",  # or a look-up of DSH's waits ten seconds for a server out of reach
            "command": shlex.join([*self.command, "--host", INSIDE]),
            "ports": [f"127.0.0.1:{world.port}:{world.port}"],
            "volumes": self.volumes,
            "working_dir": str(world.work),
            "environment": self.variables | {"DEEPSEEK_BASE_URL": f"http://{GATEWAY}:{model}"},
        }
        file = self.folder / "compose.yml"
        file.write_text(json.dumps({"services": {"web": service}}))
        self.run("docker-compose", "--file", file, "up", "--detach")
