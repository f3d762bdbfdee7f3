# shellcheck shell=bash
# What the recipes share. It needs curl and jq.

url=${LEASEHOLD_URL:-http://127.0.0.1:7420}
owner=$(uname -n):$$
# A token of our own makes it safe for curl to resend a request.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
reply=$(mktemp)
trap 'rm -f "$reply"' EXIT

# call NAME SUFFIX [CURL OPTION...]
# Sets $answer to `ok`, to the problem's code, or to `unavailable` if no server spoke.
call() {
  local name status
  name=$(jq -rn --arg name "$1" '$name | @uri')
  status=$(curl -s --retry 2 --retry-max-time 5 --connect-timeout 2 --max-time 70 -o "$reply" -w '%{http_code}' \
    ${LEASEHOLD_API_KEY:+-H "Authorization: Bearer $LEASEHOLD_API_KEY"} \
    "${@:3}" "$url/v1/locks/$name$2") || status=none
  case $status in
    200) answer=ok ;;
    4??) answer=$(field .code) ;;
    *) answer=unavailable ;;
  esac
}

acquire() { call "$1" /acquire -d "token=$token" --data-urlencode "owner=$owner" "${@:2}"; }
release() { call "$1" /release -d "token=$token" -d "outcome=${2:-done}"; }

# field FILTER reads the last reply.
field() { jq -r "$1" "$reply"; }

# An answer that is neither yes nor no must never pass for "someone else has it".
give_up() {
  echo "no lock: $answer $(field '.detail // empty' 2>/dev/null)" >&2
  exit 69
}

# work NAME COMMAND... runs the command, releases with its outcome, and exits with its status.
# Nothing renews meanwhile, so the command must be shorter than the lease.
work() {
  local status=0 outcome="done"
  "${@:2}" || { status=$? outcome=failed; }
  release "$1" "$outcome"
  [ "$answer" = ok ] || echo "the release of $1 got: $answer" >&2
  exit "$status"
}
