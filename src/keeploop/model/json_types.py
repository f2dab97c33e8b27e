"""Types of JSON data whose shape is not known statically."""

from collections.abc import Mapping, Sequence

type JsonValue = str | int | float | bool | Sequence[JsonValue] | Mapping[str, JsonValue] | None
type JsonObject = dict[str, JsonValue]

# A workflow's own part of a spec, baseline, trial or result. The engine stores it and never reads it. Each workflow
# defines a TypedDict for it, and casts to that in one place.
type WorkflowData = Mapping[str, object]
