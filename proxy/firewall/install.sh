#!/bin/sh
# Keeps the bridges named in the arguments from the host and from link-local addresses.
# The rules are in the mangle table, which Docker leaves alone, and act before any DNAT.
set -eu

# resolvers FAMILY lists the name servers that Docker forwards containers' queries to.
resolvers() {
	for file in /etc/resolv.conf /run/systemd/resolve/resolv.conf; do
		[ ! -r "$file" ] || while read -r key address _; do
			case $1:$key:$address in
			4:nameserver:*[!0-9.]* | 6:nameserver:*[!0-9a-fA-F:]*) ;;
			4:nameserver:?* | 6:nameserver:*:*) echo "$address" ;;
			esac
		done <"$file"
	done
}

# rules FAMILY LINK-LOCAL-RANGES EXCEPTION...
rules() {
	family=$1 ranges=$2
	shift 2
	printf '%s\n' '*mangle' ':BULKHEAD-TENANT - [0:0]' ':BULKHEAD-TENANT-DROP - [0:0]'
	echo "-A BULKHEAD-TENANT -m addrtype --dst-type LOCAL -j BULKHEAD-TENANT-DROP"
	echo "-A BULKHEAD-TENANT -d $ranges -j BULKHEAD-TENANT-DROP"
	for exception in '-m conntrack --ctdir REPLY' '-m conntrack --ctstate RELATED' "$@"; do
		echo "-A BULKHEAD-TENANT-DROP $exception -j RETURN"
	done
	for address in $(resolvers "$family"); do
		for protocol in udp tcp; do echo "-A BULKHEAD-TENANT-DROP -d $address -p $protocol --dport 53 -j RETURN"; done
	done
	printf '%s\n' '-A BULKHEAD-TENANT-DROP -j DROP' COMMIT
}

# The proxy publishes the ports of Testcontainers on the tenant's own gateway. The socket match passes over
# a service that listens on every address. A kernel without that match goes without the exception.
own_ports="-p tcp --dport $GATEWAY_PORTS -m addrtype --dst-type LOCAL --limit-iface-in -m socket"
rules 4 169.254.0.0/16 "$own_ports" | iptables-restore -w --noflush 2>/dev/null ||
	rules 4 169.254.0.0/16 | iptables-restore -w --noflush

if [ -e /proc/net/if_inet6 ]; then
	# The second range is the metadata service of EC2.
	rules 6 fe80::/10,fd00:ec2::254 '-p ipv6-icmp --icmpv6-type 135' '-p ipv6-icmp --icmpv6-type 136' | ip6tables-restore -w --noflush
fi

for bridge; do hook "-i $bridge"; done

# The proxy looks here for the hook of steps.sh.
iptables -w -t mangle -S PREROUTING | while read -r rule; do
	case $rule in *mark*BULKHEAD-TENANT) echo "$rule" ;; esac
done
