#!/bin/bash
# Starts a real sshd in a second network namespace, as the host "server", and
# writes DIR/bin/ssh, which reaches it with the key DIR/person. For private hosts only.
#
# usage: test-sshd.sh DIR
set -euo pipefail
[[ ${BULKHEAD_TEST_PRIVATE_HOST-} ]] || { echo "test-sshd.sh: this is not a private host" >&2 && exit 2; }
dir=$1
mkdir -p "$dir"/{bin,home} /run/sshd
cd "$dir"
for key in host person; do ssh-keygen -q -t ed25519 -N '' -f $key; done
cp person.pub authorized_keys
echo "192.0.2.2 $(<host.pub)" >known_hosts

cat >sshd_config <<END
HostKey "$dir/host"
AuthorizedKeysFile "$dir/authorized_keys"
PidFile "$dir/sshd.pid"
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv "PATH=$PATH" "HOME=$dir/home" "BULKHEAD_ROOT=$BULKHEAD_ROOT" "BULKHEAD_RUNDIR=$BULKHEAD_RUNDIR"
END
cat >ssh_config <<END
Host server
	IdentityFile "$dir/person"
Host *
	HostName 192.0.2.2
	UserKnownHostsFile "$dir/known_hosts"
	BatchMode yes
END
printf '#!/bin/sh\nexec %s -F "%s" "$@"\n' "$(command -v ssh)" "$dir/ssh_config" | install /dev/stdin bin/ssh

ip netns add server
ip link add to-server type veth peer eth0 netns server
ip address add 192.0.2.1/24 dev to-server
ip link set to-server up
ip -n server address add 192.0.2.2/24 dev eth0
ip -n server link set eth0 up
nsenter --net=/run/netns/server /usr/sbin/sshd -f "$dir/sshd_config" -E "$dir/sshd.log"
# sshd goes into the background before it listens, and writes this file after.
timeout 60 bash -c 'until [[ -s sshd.pid ]]; do sleep 0.02; done'
