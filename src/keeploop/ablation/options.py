"""The options of `ablation`. `schemas/ablation-options.json` defines their limits."""

import shlex
from dataclasses import dataclass

from keeploop.errors import InvalidInputError
from keeploop.formatting import format_number
from keeploop.system import schemas

_SCHEMA_NAME = "ablation-options"


@dataclass(frozen=True, kw_only=True)
class AblationOptions:
    """The validated command line. Paths are as the user typed them."""

    components_path: str | None = None
    should_prune: bool = False
    should_split: bool = False
    max_loss_pct: float | None = None
    tolerance_pct: float | None = None
    round_count: int | None = None
    job_count: int | None = None
    slots_path: str | None = None

    def __post_init__(self) -> None:
        schemas.validate_data(self._encode_flags(), _SCHEMA_NAME, schemas.COMMAND_LINE_SOURCE)
        if self.max_loss_pct is not None and not self.should_prune:
            raise InvalidInputError(f"--max-loss {format_number(self.max_loss_pct)} limits only --prune. Add --prune.")

    def format_command(self, campaign_name: str) -> str:
        """Return the command line that ablates `campaign_name` with these options."""
        arguments = ["ablation", campaign_name]
        for flag, value in self._encode_flags().items():
            arguments.append(flag)
            if value is not True:
                arguments.append(value if isinstance(value, str) else format_number(value))
        return shlex.join(arguments)

    def _encode_flags(self) -> dict[str, str | float]:
        """Return the value of each flag that was given."""
        values: dict[str, str | float | None] = {
            "--components": self.components_path,
            "--prune": self.should_prune or None,
            "--split": self.should_split or None,
            "--max-loss": self.max_loss_pct,
            "--tolerance": self.tolerance_pct,
            "--rounds": self.round_count,
            "--jobs": self.job_count,
            "--slots": self.slots_path,
        }
        return {flag: value for flag, value in values.items() if value is not None}


def load_max_round_count() -> int:
    """Return the highest value that `--rounds` accepts."""
    return int(schemas.load_schema(_SCHEMA_NAME)["properties"]["--rounds"]["maximum"])
