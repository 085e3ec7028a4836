#!/bin/sh
# The groups and /var/lib/bulkhead stay, even on a purge: that folder is production.
set -e

case "$1" in
remove) ;;
purge | 0) rm -f /etc/systemd/system/multi-user.target.wants/bulkhead.service ;;
*) exit 0 ;;
esac
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ -z "$(ls -A /run/bulkhead/cells 2>/dev/null)" ] && systemctl is-active --quiet bulkhead-cells.service; then
	systemctl stop bulkhead-cells.service
fi
