"""The package version and the location of the skills, schemas, references and examples."""

from pathlib import Path

VERSION = "0.1.0"

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_WHEEL_ASSETS_DIRECTORY = _PACKAGE_DIRECTORY / "pack"
# A wheel has the assets inside the package. A checkout has them next to `src/`.
ASSETS_DIRECTORY = _WHEEL_ASSETS_DIRECTORY if _WHEEL_ASSETS_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parents[1]
