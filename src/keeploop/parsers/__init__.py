"""Parsers for the output of metric commands, test runners, linters and coverage tools.

An `OutputParseError` message is a clause about the command ("it printed ..."); the caller prefixes the command's name.
Patterns are strings, which `re` compiles on first use, so a process pays only for the formats that it parses.
"""
