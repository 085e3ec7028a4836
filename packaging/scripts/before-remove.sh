#!/bin/sh
# Stops every repo when Bulkhead is removed, and nothing when it is upgraded.
set -e

case "$1" in
remove | 0) ;;
*) exit 0 ;;
esac
if [ -d /run/bulkhead ]; then
	bulkhead shutdown || echo "bulkhead: repos that still run go on until the next boot" >&2
fi
if [ -d /run/systemd/system ]; then systemctl stop bulkhead.service; fi
