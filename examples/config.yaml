# Copy this to .experiment/config.yaml. Only `target` and `metric` are needed; references/configuration.md has the rest.
name: faster-parser
description: Parse large documents faster, without using more memory
target: src/parser/
readonly:
  - src/parser/grammar.py

metric:
  command: python benchmarks/parse.py # prints `parse_ms: 182.4` and `peak_mb: 61`
  key: parse_ms
  direction: minimize
  unit: ms
  goal: 100

guard: python -m pytest -q
constraints:
  - name: peak_mb
    max_increase_pct: 5
holdout:
  command: python benchmarks/parse.py --unseen

budget:
  max_iterations: 30
  max_minutes: 90
  iteration_timeout_minutes: 5

hints:
  - Keep the public API as it is
