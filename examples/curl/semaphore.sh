#!/usr/bin/env bash
# At most N at a time.
#
#   semaphore.sh 3 ./encode movie.mkv
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

acquire encoders -d "limit=$1" -d wait_ms=60000
[ "$answer" = ok ] || give_up
work encoders "${@:2}"
