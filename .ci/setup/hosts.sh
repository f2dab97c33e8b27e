# shellcheck shell=bash
# Copies of the hosts for tests/agents alone. They never join PATH.
need npm
need unshare util-linux
need jq
hosts="${XDG_CACHE_HOME:-$HOME/.cache}/keeploop-tests/hosts"
npm install --silent --no-audit --no-fund --prefix "$hosts" @anthropic-ai/claude-code@2.1.359 @openai/codex@0.177.4
export KEEPLOOP_TEST_HOSTS="$hosts/node_modules/.bin"
