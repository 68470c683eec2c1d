"""The native host, driven as a browser drives it."""

import json
import struct
import subprocess

from dsh_rebound.install.host_check import host_program


class Host:
    def __init__(self, world, **environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = world.spawn([str(host_program())], env=world.env | environment, **pipes)

    def send(self, message):
        data = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(struct.pack("@I", len(data)) + data)
        self.process.stdin.flush()

    def receive(self):
        [length] = struct.unpack("@I", self.process.stdout.read(4))
        assert length < 1 << 20
        return json.loads(self.process.stdout.read(length))

    def ask(self, op, **fields):
        self.send({"v": 1, "id": 7, "op": op, **fields})
        return self.receive()
