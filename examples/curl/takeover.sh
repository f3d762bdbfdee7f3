#!/usr/bin/env bash
# Run-once with takeover: the others wait in line. If the command fails or its host dies, the
# next one runs it. When it succeeds, they all hear `already_done`.
#
#   takeover.sh 2026-12-25 ./close-books
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

answer=held
while [ "$answer" = held ]; do
  acquire close-books --data-urlencode "once=$1" -d wait_ms=20000 -d keep_place_ms=5000
done
case $answer in
  ok) work close-books "${@:2}" ;;
  already_done) echo "done by $(field .done.owner)" ;;
  *) give_up ;;
esac
