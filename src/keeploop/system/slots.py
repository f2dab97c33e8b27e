"""Slots: the environment variables and CPUs of each concurrent run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from keeploop.errors import InvalidInputError
from keeploop.system import platform, schemas


class SlotRecord(TypedDict, total=False):
    """One entry of a slots file, as defined by schemas/slots.json."""

    env: dict[str, str | int]
    cpus: list[int]


@dataclass(frozen=True)
class Slot:
    """The settings of one concurrent run. An empty `cpus` allows every CPU."""

    index: int
    env: dict[str, str]
    cpus: list[int]

    @contextmanager
    def pin_current_thread(self) -> Iterator[None]:
        """Restrict the calling thread, and the processes that it starts, to `cpus` for the duration of the block."""
        if not self.cpus:
            yield
            return
        previous_cpus = platform.get_assignable_cpus()
        platform.set_thread_affinity(self.cpus)
        try:
            yield
        finally:
            platform.set_thread_affinity(previous_cpus)


def load_slots(job_count: int | None, slots_path: Path | None, default_count: int) -> list[Slot]:
    """Return the first `job_count` slots of the file `slots_path`, or all of them if `job_count` is None.

    Without a file, return `job_count` or else `default_count` slots with no settings.
    """
    if job_count is not None:
        schemas.validate_data({"jobs": job_count}, "batch-options", schemas.COMMAND_LINE_SOURCE)
    if slots_path:
        records = schemas.load_validated_file(slots_path, "slots", list[SlotRecord])
    else:
        records = [SlotRecord()] * (job_count or default_count)
        schemas.validate_data(records, "slots", schemas.COMMAND_LINE_SOURCE)
    if job_count and job_count > len(records):
        raise InvalidInputError(
            f"--jobs {job_count} is more than the {len(records)} slots in {slots_path}. Lower it, or add slots."
        )
    slots = [_decode_slot(index, record) for index, record in enumerate(records[:job_count])]
    for slot in slots:
        if unassignable_cpus := set(slot.cpus) - platform.get_assignable_cpus():
            raise InvalidInputError(
                f"{slots_path}: slot {slot.index} names CPU {min(unassignable_cpus)}, which cannot be assigned here. "
                "Remove it."
            )
    return slots


def _decode_slot(index: int, record: SlotRecord) -> Slot:
    env = {name: str(value) for name, value in record.get("env", {}).items()}
    cpus = [int(cpu) for cpu in record.get("cpus", [])]  # JSON Schema accepts 1.0 as an integer
    return Slot(index, env | {"KEEPLOOP_SLOT": str(index)}, cpus)
