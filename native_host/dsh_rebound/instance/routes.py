"""The URLs that lead to an instance. They are ways to reach it, not its identity."""

from collections.abc import Callable, Iterator

from dsh_rebound.dsh import address
from dsh_rebound.dsh.address import Address
from dsh_rebound.dsh.api.adapter import Adapter

_KEPT_FORMER = 20


class Routes:
    def __init__(
        self, urls: list[str], former: list[str], adapter: Callable[[Address], Adapter]
    ) -> None:
        self._adapter = adapter
        self._adapters = {url: adapter(address.parse(url)) for url in urls}
        self.former = former
        """URLs at which this DSH ran before it moved, latest first."""
        self.token = ""

    def __iter__(self) -> Iterator[Adapter]:
        return iter(self._adapters.values())

    @property
    def urls(self) -> list[str]:
        return list(self._adapters)

    @property
    def main(self) -> Adapter:
        """The route at which DSH itself listens, or else the first that we were given."""
        return next(iter(self))

    def get(self, at: Address) -> Adapter:
        return self._adapters.get(at.url) or self._adapter(at)

    def leads_from(self, at: Address) -> bool:
        return any(adapter.route.address.key == at.key for adapter in self)

    def led_from(self, at: Address) -> bool:
        return any(address.parse(url).key == at.key for url in self.former)

    def add(self, at: Address) -> Adapter:
        self.token = at.token or self.token
        if at.url not in self._adapters:
            self._adapters[at.url] = self._adapter(address.parse(at.url))
        return self._adapters[at.url]

    def move_to(self, at: Address) -> None:
        if self.main.route.address.key != at.key:
            self.remember(self.urls)
            self._adapters = {}
        self.add(at)

    def remember(self, former: list[str]) -> None:
        self.former = list(dict.fromkeys([*former, *self.former]))[:_KEPT_FORMER]
