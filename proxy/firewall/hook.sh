#!/bin/sh
# hook MATCH sends what matches to install.sh's chains. The second hook takes the broadcasts and multicasts that reach the host.
hook() {
	for iptables in iptables ip6tables; do
		[ $iptables = iptables ] || [ -e /proc/net/if_inet6 ] || continue
		for pair in PREROUTING:BULKHEAD-TENANT INPUT:BULKHEAD-TENANT-DROP; do
			# shellcheck disable=SC2086 # The match has several words.
			$iptables -w -t mangle -C "${pair%:*}" $1 -j "${pair#*:}" 2>/dev/null ||
				$iptables -w -t mangle -I "${pair%:*}" $1 -j "${pair#*:}"
		done
	done
}
