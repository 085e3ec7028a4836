#!/bin/sh
# Runs once the files are in place. dpkg passes "configure" and any earlier version, and rpm
# the number of versions installed. An upgrade leaves a disabled service disabled.
set -e

for group in bulkhead bulkhead-admin; do
	groupadd --system --force "$group"
done
command -v systemctl >/dev/null || exit 0

case "$1:${2-}" in
configure: | 1:) systemctl enable --quiet bulkhead.service ;;
esac
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
action=try-restart
if systemctl is-enabled --quiet bulkhead.service; then action=restart; fi
systemctl "$action" bulkhead.service || echo "bulkhead: the daemon did not start; run 'bulkhead doctor'" >&2
