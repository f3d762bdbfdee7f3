#!/usr/bin/env bash
# Leader election. Candidates wait in line, and the leader renews until it cannot. Followers hear
# of each change.
#
#   leader.sh stand web-1
#   leader.sh follow
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

stand() {
  owner=$1 answer=held
  while [ "$answer" = held ]; do
    acquire leader -d ttl_ms=3000 -d wait_ms=20000 -d keep_place_ms=5000
  done
  [ "$answer" = ok ] || give_up
  echo "$owner leads with fence $(field .fence)"
  while [ "$answer" = ok ]; do
    sleep 1
    # A late reply proves nothing, so the renewal gets one second and no retry.
    call leader /renew -d "token=$token" --max-time 1 --retry 0
  done
  echo "$owner steps down: $answer"
}

follow() {
  local seen=nothing
  while call leader "?after=$seen&wait_ms=20000" && [ "$answer" = ok ]; do
    [ "$(field .version)" = "$seen" ] || echo "the leader is $(field '.holders[0].owner // "nobody"')"
    seen=$(field .version)
  done
  give_up
}

case $1 in
  stand) stand "$2" ;;
  follow) follow ;;
  *) echo "say stand or follow" >&2 && exit 2 ;;
esac
