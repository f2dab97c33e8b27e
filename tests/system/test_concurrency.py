"""Result order and cancellation in the thread pool."""

import threading

import pytest

from keeploop.system.concurrency import ResourcePool, map_concurrently, map_in_order

TIMEOUT_SECONDS = 10


def test_map_concurrently_yields_in_completion_order():
    first_result_received = threading.Event()

    def run_item(item):
        return item == "fast" or first_result_received.wait(TIMEOUT_SECONDS)

    with map_concurrently(run_item, ["slow", "fast"], 2, cancel=lambda: None) as results:
        assert next(results) == ("fast", True)
        first_result_received.set()
        assert list(results) == [("slow", True)]


def test_map_concurrently_drops_pending_items_and_repeats_cancel_on_exception():
    started_items, finished_items = [], []
    item_started, cancellations = threading.Event(), threading.Semaphore(0)

    def run_until_cancelled_twice(item):
        started_items.append(item)
        item_started.set()
        if all(cancellations.acquire(timeout=TIMEOUT_SECONDS) for _ in range(2)):
            finished_items.append(item)

    with (
        pytest.raises(KeyboardInterrupt),
        map_concurrently(run_until_cancelled_twice, ["running", "pending"], 1, cancellations.release),
    ):
        item_started.wait(TIMEOUT_SECONDS)
        raise KeyboardInterrupt

    assert started_items == finished_items == ["running"]


@pytest.mark.parametrize("items", [[], [[3], [1, 2], [3]]], ids=["empty", "unhashable_and_repeated"])
def test_map_in_order_returns_one_result_per_item(items):
    assert map_in_order(len, items, len(items), cancel=lambda: None) == [len(item) for item in items]


def test_map_in_order_raises_exception_of_failed_call():
    with pytest.raises(ValueError):
        map_in_order(int, ["1", "x"], 2, cancel=lambda: None)


def test_resource_pool_releases_resource_on_exception():
    pool = ResourcePool(["slot"])
    with pytest.raises(ValueError), pool.acquire():
        raise ValueError

    with pool.acquire() as resource:
        assert resource == "slot"
