#!/usr/bin/env bash
# The scheduled job: every server's timer starts this, and the command runs once for each tick.
#
#   scheduled-job.sh "$(date -u +%FT%H:%M)" ./send-report
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

acquire scheduled-job --data-urlencode "once=$1" -d ttl_ms=30000
case $answer in
  ok) work scheduled-job "${@:2}" ;;
  held | already_done) echo "skipped: $answer" ;;
  *) give_up ;;
esac
