# shellcheck shell=bash
# A git that has hooks in its config, for tests/git/test_settings.py. The other tests use the system's git.
export KEEPLOOP_TEST_GIT_DIRECTORY="${TMPDIR:-/tmp}/keeploop-recent-git/bin"
if [ ! -x "$KEEPLOOP_TEST_GIT_DIRECTORY/git" ] && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "${KEEPLOOP_TEST_GIT_DIRECTORY%/bin}" --channel conda-forge 'git>=2.56'
fi
