"""Work done ahead of its consumer on threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """The cores that this process may use, which a batch scheduler may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ahead(
    work: Callable[[T], R], items: Iterable[T], workers: int, pool: ThreadPoolExecutor | None = None
) -> Generator[R, None, None]:
    """Yield `work(item)` in order, holding at most `workers + 1` results that wait their turn."""
    pending: deque[Future[R]] = deque()
    with nullcontext(pool) if pool else ThreadPoolExecutor(workers, "histograph") as threads:
        try:
            for item in items:
                pending.append(threads.submit(work, item))
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])
