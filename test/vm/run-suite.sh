#!/bin/bash
# Runs in the guest: one package's Go tests, from the payload.
# usage: run-suite.sh PACKAGE [REGEXP]
set -euo pipefail
cd "/mnt/src/$1"

log=$(mktemp)
TMPDIR=/var/tmp BULKHEAD_TEST_BIN=/mnt/src/bin /mnt/src/scripts/as-root.sh \
	./suite.test -test.v -test.parallel=1 -test.run="${2-}" >"$log" 2>&1 &
tail --pid=$! -n +1 -f "$log" | grep --line-buffered -E '^ *--- |: killed at ' || true
wait $! || { cat "$log" && exit 1; }
grep -q -- '--- PASS' "$log" || { echo "no test ran" && exit 1; }
if grep -- '--- SKIP' "$log" | grep -vE -f <(grep -v '^#' /mnt/src/test/vm/expected-skips.txt); then
	echo "skipped, but not in test/vm/expected-skips.txt"
	exit 1
fi
