"""The real core of the keeper on the computer in memory, and what a person can do to both."""

import asyncio
import itertools
import logging
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.base.settings import Settings
from dsh_rebound.instance import machine
from dsh_rebound.instance.context import Context
from dsh_rebound.keeper import handlers
from dsh_rebound.keeper.registry import Registry
from dsh_rebound.protocol import requests
from tests.simulation.adapter import TOKEN
from tests.simulation.clock import EPOCH, VirtualLoop
from tests.simulation.computer import Computer
from tests.simulation.dsh import Home, message
from tests.simulation.promises import Promises


def url(port):
    return f"http://127.0.0.1:{port}/?token={TOKEN}"


class _Chosen:
    problem = None

    def __init__(self, settings):
        self.settings = settings

    def __call__(self):
        return self.settings


class _Log(logging.Handler):
    def __init__(self):
        super().__init__(logging.INFO)
        self.records = []

    def emit(self, record):
        self.records.append((time.time() - EPOCH, record))

    def text(self):
        return "\n".join(f"{at:8.3f} {self.format(record)}" for at, record in self.records)


class World:
    """Use it as a context manager, and act through `do`."""

    def __init__(self, *, bridge, managed=False, settings=None, page_size=10):
        self._stack = stack = ExitStack()
        root = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.loop, self.log, self.settings = VirtualLoop(), _Log(), settings or Settings()
        self.home = Home(root / "dsh", bridge=bridge)
        self.computer = Computer(self.home, managed=managed, page_size=page_size)
        self.promises = self.computer.witness = Promises(self)
        self.registry, self.requests = None, []
        self._keys = (f"message {number}" for number in itertools.count())

        logger = logging.getLogger()
        stack.enter_context(mock.patch.object(logger, "handlers", [self.log]))
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
        stack.enter_context(mock.patch("dsh_rebound.base.paths.state_dir", lambda: root / "state"))
        stack.enter_context(mock.patch.object(os, "fsync", lambda _: None))
        watched = self.promises.watching(machine.transition)
        stack.enter_context(mock.patch.object(machine, "transition", watched))
        stack.callback(self.loop.finish)
        stack.callback(self.kill_keeper)

    def __enter__(self):
        return self

    def __exit__(self, _, error, __):
        if error:
            error.add_note(f"The keeper's log:\n{self.log.text()}")
        self.close()

    def post_mortem(self):
        return self.log.text()

    def close(self):
        self._stack.close()

    def do(self, act=lambda: None, then=0):
        """Act, let that many seconds pass, and check the promises."""

        async def step():
            result = act()
            await asyncio.sleep(then)
            return result

        result = self.loop.run(step())
        self.promises.check()
        return result

    @property
    def dsh(self):
        return next(iter(self.computer.processes), None)

    @property
    def instances(self):
        return self.registry.instances if self.registry else []

    def follows(self, session):
        """Whether the keeper sees what happens in a session."""
        return any(session in instance.sessions for instance in self.instances)

    # The keeper

    def start_keeper(self):
        if not self.registry:
            context = Context(self.computer)
            context.settings = _Chosen(self.settings)
            self.registry = Registry(context)
            self.registry.take_over()

    def kill_keeper(self):
        """Nothing more reaches the disk."""
        for instance in self.instances:
            instance.save = instance.history.save = instance.dispatch = lambda *_, **__: None
            instance.close()
        for task in self.registry.context._tasks if self.registry else ():
            task.cancel()
        self.registry = None

    def ask(self, request, agent=None):
        """As a client does, which starts a keeper if there is none. Gives the task of the reply."""

        async def caller():
            return agent

        async def reply(registry):
            try:
                return await handlers.handle(registry, request, caller)
            except ReboundError as error:
                return error

        self.start_keeper()
        self.requests.append(self.registry.context.spawn(reply(self.registry)))
        return self.requests[-1]

    def open_tab(self):
        return self.ask(requests.Attach(url=url(self.dsh.port)))

    # DSH

    def start_by_hand(self, port, profile="web"):
        if self.computer.managed:
            self.computer.manager_start()
        elif not any(getattr(each, "spawning", False) for each in self.computer.launchers):
            self.computer.boot(port, profile)

    def send(self, session):
        key = next(self._keys)
        self.promises.sent(session, key)
        self.dsh.load(session).prompt(message(key))
        return key

    def edit(self, *, broken):
        self.home.edits, self.home.broken = self.home.edits + 1, broken
        self.home.edited_at = time.time()
