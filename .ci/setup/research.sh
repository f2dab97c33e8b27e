# shellcheck shell=bash
# The research example's libraries, apart from ours, as on a user's machine.
KEEPLOOP_TEST_SKLEARN="$(mktemp -d)/venv"
.venv/bin/python -m venv "$KEEPLOOP_TEST_SKLEARN"
"$KEEPLOOP_TEST_SKLEARN/bin/pip" install --quiet scikit-learn
export KEEPLOOP_TEST_SKLEARN
