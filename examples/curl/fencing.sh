#!/usr/bin/env bash
# Fencing: the shard switch on a SQLite table. No lock can stop a holder that was paused past its
# lease, but the database can: it refuses a fence lower than the highest that it has seen.
# The command stands for the slow part, such as creating the next shard's table.
#
#   fencing.sh orders.db sleep 1
set -eu
# shellcheck source=examples/curl/lock.sh
. "$(dirname "$0")/lock.sh"

sql() { sqlite3 -cmd '.timeout 5000' "$database" "$1"; }
database=$1
sql "CREATE TABLE IF NOT EXISTS routing (id PRIMARY KEY, shard, fence);
     INSERT OR IGNORE INTO routing VALUES (1, 7, 0);"

acquire orders:routing -d ttl_ms=2000 -d wait_ms=60000
[ "$answer" = ok ] || give_up
fence=$(field .fence)

# Showing the fence before reading shuts out every earlier holder, even one that is about to write.
shard=$(sql "UPDATE routing SET fence = max(fence, $fence) RETURNING shard")
"${@:2}"
changed=$(sql "UPDATE routing SET shard = $shard + 1 WHERE fence <= $fence; SELECT changes()")

release orders:routing
if [ "$changed" = 1 ]; then
  echo "switched to shard $((shard + 1))"
else
  echo "the database refused fence $fence" >&2 && exit 76
fi
