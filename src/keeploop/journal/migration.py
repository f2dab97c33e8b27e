"""Migrates the events of an earlier journal format, in memory. The file is never rewritten."""

from keeploop.model.events.lifecycle import OpenedEvent


def migrate_opened_event(event: OpenedEvent) -> OpenedEvent:
    """Return `event` with the keys of the current format. Its `format` stays, since it selects the defaults.

    No other event of format 1 differs in format 2, which only adds events and optional keys.
    """
    if event["format"] > 1:
        return event
    migrated_event = event.copy()
    migrated_event["ignored"], migrated_event["filtered"], migrated_event["submodules"] = [], [], []
    return migrated_event
