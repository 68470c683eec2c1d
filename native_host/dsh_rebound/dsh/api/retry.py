"""Asking again when DSH gives no answer."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from dsh_rebound.dsh.api.errors import NoAnswer

T = TypeVar("T")

log = logging.getLogger(__name__)


def _log_retry(state: tenacity.RetryCallState) -> None:
    log.info("%s Trying again.", state.outcome and state.outcome.exception())


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    """Up to three tries. The work must be safe to repeat after a try that did take effect."""
    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(NoAnswer),
        stop=tenacity.stop_after_attempt(3),
        wait=tenacity.wait_exponential(),
        before_sleep=_log_retry,
        reraise=True,
    ):
        with attempt:
            result = await work()
    return result
