"""Each project's share of the API."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from math import ceil
from typing import Any

from fastapi import HTTPException
from limits import RateLimitItemPerMinute
from limits.storage import storage_from_string
from limits.strategies import FixedWindowRateLimiter
from redis import RedisError

from unskew_store.store import Store

TURNS_AT_ONCE = 2


class Throttle:
    def __init__(self, store: Store) -> None:
        self._limit = RateLimitItemPerMinute(store.settings.requests_per_minute)
        shared: dict[str, Any] = (
            {"connection_pool": store.redis.connection_pool} if store.redis else {}
        )
        self._limiter = FixedWindowRateLimiter(
            storage_from_string("redis://" if shared else "memory://", **shared)
        )
        self.turns: defaultdict[tuple[str, str], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(TURNS_AT_ONCE)
        )

    def count(self, project: str) -> None:
        """Count a request against its project's limit.

        If Redis is down, it goes through uncounted.
        """
        with suppress(RedisError):
            if not self._limiter.hit(self._limit, project):
                reset = self._limiter.get_window_stats(self._limit, project).reset_time
                detail = f"The project is past its {self._limit.amount:,} requests a minute."
                raise HTTPException(
                    429, detail, {"Retry-After": str(max(ceil(reset - time.time()), 1))}
                )
