"""Integration with agent hosts: `campaign run`, the hooks, installation and diagnostics."""
