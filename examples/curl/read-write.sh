#!/usr/bin/env bash
# Read/write: readers share the lock, and a writer has it alone. Readers that come after a
# waiting writer wait behind it.
#
#   read-write.sh read ./export
#   read-write.sh write ./migrate
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

case $1 in
  read) acquire catalogue -d mode=shared -d wait_ms=60000 ;;
  write) acquire catalogue -d mode=exclusive -d wait_ms=60000 ;;
  *) echo "say read or write" >&2 && exit 2 ;;
esac
[ "$answer" = ok ] || give_up
work catalogue "${@:2}"
