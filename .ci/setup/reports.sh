# shellcheck shell=bash
# The browser that tests/reporting opens the HTML report in.
need chromium
