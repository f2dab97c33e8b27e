"""Formats a campaign for the console, and as Markdown, HTML and SVG reports."""
