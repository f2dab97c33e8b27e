"""Reduce outputs and journals to the parts that must not change, and compare those with a recording."""

import re

# Messages may be reworded, and `started` moves with the journal's times.
UNSTABLE_KEYS = {"next", "summary", "detail", "flags", "notices", "headline", "error", "tasks", "notes", "started"}
DECISION_KEYS = {"status", "reason", "iteration", "iterations", "kept", "stop", "needs", "phase", "result", "queued"}
MEASUREMENT_KEYS = {"baseline", "best", "value", "against", "before", "after", "gain", "gain_pct", "ranked"}
JSON_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
}


def iterate_key_paths(value, path):
    """Yield the path and JSON type of `value` and of all nested values. Array elements share the path `name[]`."""
    yield path, JSON_TYPE_NAMES[type(value)]
    if isinstance(value, dict):
        for key, child in value.items():
            yield from iterate_key_paths(child, f"{path}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from iterate_key_paths(child, f"{path}[]")


def collect_key_types(values):
    """Map each key path in `values` to the JSON types that occur at it, joined with `|`."""
    types_by_path = {}
    for value in values:
        for path, type_name in iterate_key_paths(value, ""):
            types_by_path.setdefault(path, set()).add(type_name)
    return {path: "|".join(sorted(type_names)) for path, type_names in types_by_path.items() if path}


def find_key_differences(expected, actual):
    """List the missing or retyped key paths. Both arguments map a step or event kind to `collect_key_types` output."""
    differences = []
    for group, expected_types in expected.items():
        for path, type_names in expected_types.items():
            actual_types = actual.get(group, {})
            actual_type_names = actual_types.get(path, "missing")
            # With a noisy metric, the random sampling order decides whether a trial has a confidence interval.
            if path.endswith(".interval_pct") and actual_type_names in ("array", "null", "array|null"):
                continue
            if path.endswith(".interval_pct[]") and actual_types.get(path.removesuffix("[]")) == "null":
                continue
            if not set(type_names.split("|")) <= set(actual_type_names.split("|")):
                differences.append(f"{group}: {path} is {actual_type_names}; expected {type_names}")
    return differences


def find_value_differences(expected, actual, path=""):
    """List the values in `expected` that `actual` lacks or contradicts. Additional keys in `actual` are allowed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        differences = [f"{path}.{key} is missing" for key in expected if key not in actual]
        children = [(expected[key], actual[key], f"{path}.{key}") for key in expected if key in actual]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        differences = []
        children = [(item, actual[index], f"{path}[{index}]") for index, item in enumerate(expected)]
    else:
        are_floats_close = type(expected) is float and type(actual) is float and abs(expected - actual) < 1e-9
        return [] if expected == actual or are_floats_close else [f"{path} is {actual!r}; expected {expected!r}"]
    return differences + [difference for child in children for difference in find_value_differences(*child)]


def remove_unstable_keys(value):
    if isinstance(value, dict):
        return {key: remove_unstable_keys(child) for key, child in value.items() if key not in UNSTABLE_KEYS}
    if isinstance(value, list):
        return [remove_unstable_keys(child) for child in value]
    return value


def collect_output_keys(responses):
    return {step: collect_key_types([response["output"]]) for step, response in responses.items()}


def collect_journal_keys(events):
    kinds = sorted({event["event"] for event in events})
    return {kind: collect_key_types(event for event in events if event["event"] == kind) for kind in kinds}


def collect_status_event_keys(responses):
    """Map each step that printed status events to their names and field names, in order."""
    return {
        step: [" ".join([line.split()[0], *re.findall(r" (\w+)=", line)]) for line in response["output"]["events"]]
        for step, response in responses.items()
        if response["output"].get("events")
    }


def collect_tsv_headers(repository):
    """Map the path of each TSV file to its header. The ablation run's directory name, a timestamp, becomes `*`."""
    return {
        re.sub(r"(?<=/ablations/)[^/]+", "*", path.relative_to(repository).as_posix()): path.read_text().split("\n")[0]
        for path in sorted(repository.rglob("*.tsv"))
    }
