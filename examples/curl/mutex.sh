#!/usr/bin/env bash
# A mutex: one command at a time, in arrival order.
#
#   mutex.sh ./deploy
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

acquire deploy -d wait_ms=60000
case $answer in
  ok) work deploy "$@" ;;
  held) echo "still held after a minute" >&2 && exit 75 ;;
  *) give_up ;;
esac
