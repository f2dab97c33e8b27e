"""The workflow's files, relative to the repository root."""

PROFILES_DIRECTORY = ".autoresearch/profiles"
STATE_FILE_PATH = ".autoresearch/state.json"
REPORT_PATH = ".autoresearch/report.md"
ARTIFACT_PATHS = [STATE_FILE_PATH, REPORT_PATH]
