"""Generates results in clean rooms: one directory for each prompt and side, with only what its writer may read."""

import shutil
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from keeploop.checkout.checkout import Checkout
from keeploop.errors import CommandFailedError, PathNotFoundError
from keeploop.measurement.runner import CommandRunner, build_exit_error
from keeploop.model.spec import CampaignSpec, CommandSpec
from keeploop.model.trial import TrialStatus, get_failure_status
from keeploop.system.processes import kill_owned_processes
from keeploop.workflows.judging import get_inbox_directory, write_file_contents
from keeploop.workflows.rubric import prompts
from keeploop.workflows.rubric.records import CleanRoomConfig, get_rubric

MAX_RESULT_BYTES = 20 << 20


class GenerationStep(StrEnum):
    """The steps in a clean room. The values are the names of their commands, in journal format 1."""

    WRITE = "clean-room"
    RUN = "run"


class RoomFailure(NamedTuple):
    """Why a clean room has no result."""

    step: GenerationStep
    status: TrialStatus  # CRASH or TIMEOUT
    message: str


def build_room_commands(config: CleanRoomConfig) -> list[CommandSpec]:
    """Return the commands of `config`. Each starts in its clean room, so that it sees no other file."""
    scripts = {GenerationStep.WRITE: config.get("command"), GenerationStep.RUN: config.get("run")}
    return [
        CommandSpec.create_locked(step, f'cd "$KEEPLOOP_ROOM" || exit\n{script}')
        for step, script in scripts.items()
        if script
    ]


def find_command(spec: CampaignSpec, name: str) -> CommandSpec | None:
    """Return the workflow's command `name`, if the rubric defines it."""
    return next((command for command in spec.workflow_commands if command.name == name), None)


class CleanRooms:
    """The clean rooms of the campaign in `checkout`, addressed by id."""

    def __init__(self, checkout: Checkout) -> None:
        self._root = checkout.root
        self._journal = checkout.journal
        self._spec = checkout.state.spec
        self._rubric = get_rubric(self._spec)
        self._config = self._rubric["clean_room"]
        self._project_directory = checkout.root / self._spec.working_directory

    def get_directory(self, room_id: str) -> Path:
        """Return the directory in which the writer of `room_id` works."""
        return get_inbox_directory(self._journal) / room_id

    def is_written(self, room_id: str) -> bool:
        """Return whether the writer of `room_id` has created its file."""
        return (self.get_directory(room_id) / self._config["writes"]).is_file()

    def read_inputs(self) -> dict[str, bytes]:
        """Return the files that every writer, script and judge gets, by file name."""
        return self._read_files(self._config["inputs"])

    def prepare_room(self, room_id: str, prompt: str, target_file_name: str, target_content: bytes) -> None:
        """Create the room `room_id`, with the task for `prompt` and one side's `target_content`."""
        contents_by_name = {target_file_name: target_content} | self._read_files(self._config["context"])
        instructions = {
            f"{prompts.INSTRUCTIONS_DIRECTORY_NAME}/{name}": content for name, content in contents_by_name.items()
        }
        inputs = self.read_inputs()
        task = prompts.format_writer_task(
            self._rubric, prompt, list(instructions), list(inputs), self._project_directory
        )
        files = instructions | inputs | {prompts.TASK_FILE_NAME: task.encode()}
        write_file_contents(self.get_directory(room_id), files)

    def get_result_paths(self, room_id: str) -> dict[str, Path]:
        """Return the files of `room_id` that the judge sees, by file name."""
        directory = self._get_run_directory(room_id) if "run" in self._config else self.get_directory(room_id)
        return {name: directory / name for name in (self._config["writes"], *self._config["outputs"])}

    def generate_results(self, runner: CommandRunner, room_ids: list[str]) -> dict[str, RoomFailure]:
        """Run the commands of `room_ids` concurrently, and return the failures by room id."""
        from keeploop.system.concurrency import map_in_order

        failures = map_in_order(
            lambda room_id: self._generate_result(runner, room_id),
            room_ids,
            self._config["jobs"],
            lambda: kill_owned_processes(runner.owner_tag),
        )
        return {room_id: failure for room_id, failure in zip(room_ids, failures, strict=True) if failure}

    def _generate_result(self, runner: CommandRunner, room_id: str) -> RoomFailure | None:
        step = GenerationStep.WRITE
        written_path = self.get_directory(room_id) / self._config["writes"]
        try:
            if write_command := find_command(self._spec, GenerationStep.WRITE):
                self._run_command(runner, write_command, written_path.parent)
            _validate_result_file(written_path)
            if run_command := find_command(self._spec, GenerationStep.RUN):
                step = GenerationStep.RUN
                # A separate directory, so that an output of the writer is never attributed to the script.
                run_directory = self._get_run_directory(room_id)
                shutil.rmtree(run_directory, ignore_errors=True)
                write_file_contents(run_directory, self.read_inputs() | {written_path.name: written_path.read_bytes()})
                self._run_command(runner, run_command, run_directory)
            for path in self.get_result_paths(room_id).values():
                _validate_result_file(path)
        except CommandFailedError as error:
            return RoomFailure(step, get_failure_status(error), str(error))
        return None

    def _run_command(self, runner: CommandRunner, command: CommandSpec, directory: Path) -> None:
        environment = {"KEEPLOOP_ROOM": str(directory), "KEEPLOOP_PROJECT": str(self._project_directory)}
        result = runner.run_command(command, directory.name, environment=environment)
        if result.exit_code:
            raise build_exit_error(command, result, output_size=300)

    def _get_run_directory(self, room_id: str) -> Path:
        return self._journal.directory / "results" / room_id

    def _read_files(self, relative_paths: list[str]) -> dict[str, bytes]:
        contents_by_name = {}
        for relative_path in relative_paths:
            path = self._root / relative_path
            if not path.is_file():
                raise PathNotFoundError(
                    f"{relative_path} is missing, and the clean rooms need it. Restore it and run this again."
                )
            contents_by_name[path.name] = path.read_bytes()
        return contents_by_name


def _validate_result_file(path: Path) -> None:
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        raise CommandFailedError(f"{path.name} is missing or empty")
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise CommandFailedError(f"{path.name} is over the limit of {MAX_RESULT_BYTES >> 20} MB")
