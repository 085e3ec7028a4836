#!/bin/sh
# Confines all on Docker's default bridge but the containers in the arguments, each as SANDBOX,MAC,IPV4,IPV6.
# A step has raw sockets and can forge any address, so a container is known by its port of the bridge.
# BRIDGE, SUBNETS, MARK and LEASE come from the environment, and the sandboxes are in /run/netns.
set -eu
ip -V >/dev/null # BusyBox's ip, which fails here, would find no container.
links=$(ip -oneline link show master "$BRIDGE")

# ports CONTAINER... lists their ports, and any that is no veth, such as the host's network card.
ports() {
	echo "$links" | while read -r _ port rest; do
		case $port in
		*@if* | *@veth*) for container; do
			case "$rest " in *" link-netns ${container%%,*} "*) echo "${port%@*}" ;; esac
		done ;;
		?*) port=${port%:} && echo "${port%@*}" ;;
		esac
	done
}

# forgeries CONTAINER... matches what only they may send. The last match is a neighbor advertisement's target.
forgeries() {
	for container; do
		echo "$container" | while IFS=, read -r _ mac ipv4 ipv6; do
			printf '%s\n' "ether saddr $mac" ${ipv4:+"ip saddr $ipv4" "arp saddr ip $ipv4"} \
				${ipv6:+"ip6 saddr $ipv6" "icmpv6 type nd-neighbor-advert @th,64,128 0x$(echo "$ipv6" | tr -d :)"}
		done
	done
	echo 'ether type { 0x8100, 0x88a8 } @ll,116,12 0' # A tag for VLAN 0 would hide the rest.
	echo 'ether daddr & ff:ff:ff:ff:ff:f0 == 01:80:c2:00:00:00 meta protocol { ip, ip6, arp }' # These go past the bridge.
}

# Many kernels cannot match a bridge's name within the bridge, so its subnets stand for it.
subnets() {
	for subnet in $SUBNETS; do
		case $subnet in
		*:*) printf '%s\n' "ip6 saddr $subnet" "ip6 daddr $subnet" ;;
		*) printf '%s\n' "ip saddr $subnet" "ip daddr $subnet" "arp daddr ip $subnet" ;;
		esac
	done
}

each() { while read -r line; do echo "$1$line$2"; done; }

# What keeps containers from each other lapses with the lease, since a stale list would cut off one that restarts.
lease_set="set lease { type iface_type; flags timeout; elements = { ether timeout ${LEASE}s }; }"
nft -f - <<END
table bridge bulkhead_steps
delete table bridge bulkhead_steps
table bridge bulkhead_steps {
	$lease_set
	set ports { type ifname; }
	chain sender {
		iifname @ports meta mark set meta mark | $MARK accept
		meta iifkind != "veth" accept
		meta iiftype != @lease accept
		$(forgeries "$@" | each '' ' drop')
	}
	chain arriving { type filter hook prerouting priority -300; jump sender; }
	chain for_the_host { type filter hook input priority -300; jump sender; }
	chain bridged {
		type filter hook forward priority -300
		meta iiftype != @lease accept
		iifname @ports oifname @ports accept
		iifname @ports drop
		oifname @ports drop
		meta iifkind != "veth" accept
		$(subnets | each '' ' drop')
	}
}
$(ports "$@" | each 'add element bridge bulkhead_steps ports { "' '" }')
table inet bulkhead_steps
delete table inet bulkhead_steps
table inet bulkhead_steps {
	$lease_set
	chain routed {
		type filter hook forward priority -150
		iifname "$BRIDGE" oifname "$BRIDGE" meta iiftype @lease meta mark & $MARK == 0 drop
	}
}
END

hook "-i $BRIDGE -m mark ! --mark $MARK/$MARK"
