# shellcheck shell=bash
# Sourced after setup.sh, by the scripts that need a cluster.

# start_local DIR [OPTIONS OF shoal local]
# Runs a cluster until the script ends, and points libpq's variables at it. $cluster is its process.
start_local() {
  local dir=$1
  shift
  # An env file older than this is another run's.
  started=$(mktemp)
  build/release/shoal local --dir "$dir" "$@" &
  cluster=$!
  trap 'rm -f "$started"; kill "$cluster" 2>/dev/null || true; wait' EXIT
  trap 'exit 0' INT TERM
  until [[ $dir/env -nt $started ]]; do
    kill -0 "$cluster" 2>/dev/null || exit 1
    sleep 0.1
  done

  unset "${!PG@}"
  # shellcheck source=/dev/null
  source "$dir/env"
}
