"""The lock for file systems without `flock`."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import PROJECT_ROOT, wait_until

from keeploop.system.pid_lock import EXPIRY_SECONDS, acquire_pid_lock


def test_pid_lock_excludes_concurrent_holders(tmp_path):
    counter_path = tmp_path / "counter"
    counter_path.write_text("0")

    def increment_counter(_):
        with acquire_pid_lock(tmp_path / "lock-", 60):
            count = int(counter_path.read_text())
            time.sleep(0.001)
            counter_path.write_text(str(count + 1))

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(increment_counter, range(40)))

    assert counter_path.read_text() == "40"
    assert list(tmp_path.iterdir()) == [counter_path]


def test_pid_lock_of_zombie_is_taken_over(tmp_path):
    code = (
        "import os, pathlib, sys; from keeploop.system.pid_lock import acquire_pid_lock\n"
        "with acquire_pid_lock(pathlib.Path(sys.argv[1]), 0): os._exit(0)"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "lock-"], cwd=PROJECT_ROOT / "src") as process:
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE)
        (stale_path,) = tmp_path.iterdir()

        with acquire_pid_lock(tmp_path / "lock-", 0):
            assert not stale_path.exists()


def test_pid_lock_of_other_host_is_taken_over_only_after_expiry(tmp_path):
    pid_path = tmp_path / "lock-otherhost-1-0"
    pid_path.touch()
    with pytest.raises(TimeoutError), acquire_pid_lock(tmp_path / "lock-", 0):
        pass

    os.utime(pid_path, (0, time.time() - EXPIRY_SECONDS - 1))

    with acquire_pid_lock(tmp_path / "lock-", 0):
        assert not pid_path.exists()
