# shellcheck shell=bash
# Sourced first: `need PROGRAM [PACKAGE]` installs a Debian package unless its program is already there.
need() {
  command -v "$1" >/dev/null && return
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  $sudo apt-get update -qq
  $sudo apt-get install -qqy "${2:-$1}" >/dev/null
}
