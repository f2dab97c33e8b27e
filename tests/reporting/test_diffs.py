"""Tests of patch parsing."""

from keeploop.reporting.diffs import DiffSpan, LineKind, parse_patch


def test_parse_patch_distinguishes_changed_lines_from_headers():
    patch = "diff --git a/a b/c b/a b/c\nindex 1..2\n--- a/a b/c\n+++ b/a b/c\n@@ -1 +1 @@\n--- sql\n+++ new\n"

    assert parse_patch(patch, max_bytes=1000).spans == [
        DiffSpan(LineKind.FILE, "a b/c\n"),
        DiffSpan(LineKind.METADATA, "@@ -1 +1 @@\n"),
        DiffSpan(LineKind.REMOVED, "--- sql\n"),
        DiffSpan(LineKind.ADDED, "+++ new\n"),
    ]
