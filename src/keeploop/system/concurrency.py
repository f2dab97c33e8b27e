"""The thread pool and its cancellation policy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import closing, contextmanager
from queue import SimpleQueue

_CANCEL_INTERVAL_SECONDS = 0.05


@contextmanager
def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_workers: int, cancel: Callable[[], None]
) -> Iterator[Iterator[tuple[Item, Result]]]:
    """Call `function` on each of `items` in up to `max_workers` threads.

    If the block exits early, for example on an exception, the calls that have not started are dropped, and `cancel`
    is called repeatedly until the others have returned. A single call would miss a subprocess that starts after it.
    No thread outlives the block.

    Yields:
        An iterator of (item, result) in completion order. It raises the exception of a call that failed.
    """
    with ThreadPoolExecutor(max(1, max_workers)) as executor:
        items_by_future = {executor.submit(function, item): item for item in items}
        try:
            results = ((items_by_future[future], future.result()) for future in as_completed(items_by_future))
            with closing(results):
                yield results
        finally:
            started_futures = [future for future in items_by_future if not future.cancel()]
            while wait(started_futures, _CANCEL_INTERVAL_SECONDS).not_done:
                cancel()


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_workers: int, cancel: Callable[[], None]
) -> list[Result]:
    """Run `map_concurrently` to completion, and return the results in the order of `items`."""
    indices = range(len(items))
    with map_concurrently(lambda index: function(items[index]), indices, max_workers, cancel) as results:
        results_by_index = dict(results)
    return [results_by_index[index] for index in indices]


class ResourcePool[Resource]:
    """A fixed set of resources, each of which is used by one thread at a time."""

    def __init__(self, resources: Iterable[Resource]) -> None:
        self._available: SimpleQueue[Resource] = SimpleQueue()
        for resource in resources:
            self._available.put(resource)

    @contextmanager
    def acquire(self) -> Iterator[Resource]:
        """Wait for an available resource, and hold it for the duration of the block."""
        resource = self._available.get()
        try:
            yield resource
        finally:
            self._available.put(resource)
