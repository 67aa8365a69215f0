#!/bin/bash
# Runs before the examples of a page, and makes the first command that fails end the script.
set -u -o pipefail

# A command that serves the viewer ends when the stand-in for the browser sends it SIGTERM. That is no failure, as long as
# the stand-in has left word that it got the page.
on_failure() {
  local status=$1
  if [ "$status" = 143 ] && [ -e "$PAGE_WAS_SERVED" ]; then
    rm "$PAGE_WAS_SERVED"
  else
    echo "FAILED with status $status: $2" >&2
    exit "$status"
  fi
}
trap 'on_failure $? "$BASH_COMMAND"' ERR

# An example that fails may leave its server running.
trap 'jobs -p | xargs --no-run-if-empty kill 2>/dev/null || true' EXIT
