"""A cache for slow work, such as compiling, that several threads may ask for at the same time."""

import functools
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import TypeVar

Result = TypeVar("Result")


def shared_between_threads(function: Callable[..., Result], size: int | None = 256) -> Callable[..., Result]:
    """Return `function` with a cache of its `size` most recent results.

    Unlike with `functools.lru_cache` alone, a thread that asks for a result in the making waits for it, and does not
    make it again. Different results are still made side by side.
    """
    cached = functools.lru_cache(size)(function)
    guard = threading.Lock()  # so that two threads with the same arguments get the same lock

    @functools.lru_cache(size)
    def lock_for(*arguments: Hashable) -> AbstractContextManager[bool]:
        return threading.RLock()

    @functools.wraps(function)
    def call(*arguments: Hashable) -> Result:
        with guard:
            lock = lock_for(*arguments)
        with lock:
            return cached(*arguments)

    call.cache_clear = cached.cache_clear  # type: ignore[attr-defined]
    return call
