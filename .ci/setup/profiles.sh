# shellcheck shell=bash
# The real linters, type checkers and test runners that tests/workflows/profiles/test_tools.py drives.
need npm
need go golang-go
need cargo
need cargo-clippy rust-clippy
export KEEPLOOP_TEST_TOOLS="${KEEPLOOP_TEST_TOOLS:-${TMPDIR:-/tmp}/keeploop-profile-tools}"
if [ ! -x "$KEEPLOOP_TEST_TOOLS/py/bin/ruff" ]; then
  python3 -m venv "$KEEPLOOP_TEST_TOOLS/py"
  "$KEEPLOOP_TEST_TOOLS/py/bin/pip" install -q ruff mypy pytest pytest-cov
fi
if [ ! -x "$KEEPLOOP_TEST_TOOLS/js/node_modules/.bin/vitest" ]; then
  # typescript-eslint does not take TypeScript 7 yet.
  npm install --silent --prefix "$KEEPLOOP_TEST_TOOLS/js" \
    eslint@10 typescript@6.0 typescript-eslint@8 vitest@5 @vitest/coverage-v8@5
fi
