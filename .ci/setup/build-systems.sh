# shellcheck shell=bash
# The build systems whose directories are copied into worktrees.
need cc gcc
need make
need cmake
need ninja ninja-build
need meson
need automake
need cargo
