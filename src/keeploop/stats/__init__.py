"""Statistical tests and estimates on measured values. No I/O and no campaign state; see docs/verdicts.md."""
