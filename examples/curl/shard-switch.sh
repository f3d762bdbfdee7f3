#!/usr/bin/env bash
# The shard switch: every server that finds a shard full starts this, and one of them switches.
# The once ID is the full shard, so a server that comes just after the switch does not repeat it.
#
#   shard-switch.sh 7 ./create-shard 8
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

acquire orders:shard-switch --data-urlencode "once=shard-$1" -d remember_ms=2592000000
case $answer in
  ok) work orders:shard-switch "${@:2}" ;;
  held) echo "$(field '.holders[0].owner') is switching" ;;
  already_done) echo "$(field .done.owner) has switched" ;;
  *) give_up ;;
esac
