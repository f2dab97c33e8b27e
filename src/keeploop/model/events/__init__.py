"""The events of the journal. Keys and string values are the file format: see docs/journal.md."""
