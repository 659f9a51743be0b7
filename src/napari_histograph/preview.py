"""Show a slide's result while it is still being worked out."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_LEAST_SECONDS = 1.5
# The work goes on for this many times what the last preview took, so previews cost about 3%.
_WORK_PER_PREVIEW = 30


class Preview(Generic[T]):
    """Offer it news as often as there is any. It builds and shows some only now and then."""

    def __init__(self, show: Callable[[T], None] | None = None) -> None:
        self._show, self._due = show, time.monotonic() + _LEAST_SECONDS

    def offer(self, build: Callable[[], T], now: bool = False) -> None:
        start = time.monotonic()
        if self._show and (now or start >= self._due):
            self._show(build())
            end = time.monotonic()
            self._due = end + max(_LEAST_SECONDS, _WORK_PER_PREVIEW * (end - start))
