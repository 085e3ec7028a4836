#!/bin/bash
# Installs packages for their programs alone: nothing is removed, no service is started or
# enabled, and PostgreSQL gets no cluster. Needs root.
set -euo pipefail

temporary=()
trap 'rm -f "${temporary[@]}"' EXIT

# unless_present FILE MODE TEXT writes a file that lasts until this script ends.
unless_present() {
	[[ -e $1 ]] && return
	temporary+=("$1")
	install -D -m "$2" /dev/stdin "$1" <<<"$3"
}

unless_present /usr/sbin/policy-rc.d 755 $'#!/bin/sh\nexit 101'
if [[ " $* " == *' postgresql '* ]]; then
	unless_present /etc/postgresql-common/createcluster.d/no-cluster.conf 644 'create_main_cluster = false'
fi

new_units=()
for unit in {docker,containerd,postgresql,haproxy,docker-registry,mariadb,rabbitmq-server,redis-server,epmd}.service {docker,epmd}.socket; do
	[[ -e /lib/systemd/system/$unit || -e /etc/systemd/system/$unit ]] || new_units+=("$unit")
done

DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
	apt-get install -qq -y --no-install-recommends --no-remove --no-upgrade "$@" >&2

for unit in "${new_units[@]}"; do
	if [[ -e /lib/systemd/system/$unit && -d /run/systemd/system ]]; then systemctl disable --quiet "$unit"; fi
done
