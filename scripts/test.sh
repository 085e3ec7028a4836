#!/bin/bash
# Runs `go test` with the given arguments, and fails on a skip that expected-skips.txt does not list.
set -euo pipefail
cd "$(dirname "$0")/.."

events=$(mktemp)
trap 'rm -f "$events"' EXIT
status=0
# The scripts and the proxy's tests mostly wait for Docker, so more of them run at once than there are cores.
GORACE=atexit_sleep_ms=0 PATH=$PATH:$PWD/.cache/tools/bin gotestsum --format=pkgname --format-hide-empty-pkg --jsonfile="$events" -- \
	-count=1 -p=$(($(nproc) + 1)) -parallel=$((2 * $(nproc))) -timeout=60m "$@" || status=$?

unexpected=$(sed -nE 's/.*"Action":"skip","Package":"([^"]+)","Test":"([^"]+)".*/\1 \2/p' "$events" |
	grep -vxEf <(grep -vE '^(#|$)' scripts/expected-skips.txt) || true)
if [[ $unexpected ]]; then
	printf 'FAIL: skipped, but not in scripts/expected-skips.txt:\n%s\n' "$unexpected"
	exit 1
fi
exit "$status"
