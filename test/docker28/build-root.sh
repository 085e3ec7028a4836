#!/bin/bash
# Makes a root filesystem of Debian testing, which has Docker 28, unless the user's cache has it, and prints
# its folder. The folder is named after the list of packages, so a change to the list makes a new one.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

suite=forky
packages=(
	docker.io docker-cli docker-compose docker-buildx python3-docker docker-registry
	btrfs-progs xfsprogs e2fsprogs cryptsetup-bin iptables nftables iproute2 procps libseccomp2 mount util-linux bsdutils
	bsdextrautils ca-certificates netbase openssh-client rsync postgresql busybox-static curl dnsmasq-base git xz-utils jq
)

# bootstrap SUITE ROOT OPTION...
bootstrap() {
	local mirror valid_until
	# shellcheck disable=SC2016 # apt fills this in.
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | head -n 1 || true)
	valid_until=$(apt-config dump Acquire::Check-Valid-Until) # mmdebstrap does not inherit it.
	mmdebstrap --mode=root ${valid_until:+--aptopt="$valid_until"} "${@:3}" "$1" "$2" ${mirror:+"$mirror"}
}

# build ROOT
build() {
	# shellcheck disable=SC2016 # mmdebstrap's shell expands this.
	bootstrap "$suite" "$1" --variant=apt --include="${packages[*]}" \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--setup-hook='echo "create_main_cluster = false" | install -D -m 644 /dev/stdin "$1/etc/postgresql-common/createcluster.d/none.conf"'
	printf '127.0.0.1 localhost\n::1 localhost\n' >"$1/etc/hosts"
}

# unpack_old FOLDER unpacks Debian 12's Docker, for the test of an upgrade.
unpack_old() { bootstrap bookworm "$1" --variant=extract --include='docker.io containerd runc'; }

# ensure FOLDER FUNCTION
ensure() {
	[[ ! -d $1 ]] || return 0
	echo "making $1" >&2
	local sudo=()
	((EUID == 0)) || sudo=(sudo)
	"${sudo[@]}" rm -rf --one-file-system "$1.draft"
	"${sudo[@]}" unshare --mount --pid --fork --mount-proc bash "$(realpath "$0")" "$2" "$1.draft" &>"$cache/docker28.log" ||
		{ tail -n 30 "$cache/docker28.log" >&2 && exit 1; }
	"${sudo[@]}" mv "$1.draft" "$1"
}

if (($#)); then
	"$@"
	exit
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/bulkhead
root=$cache/docker28-$(sha256sum <<<"$suite ${packages[*]}" | cut -c 1-12)
mkdir -p "$cache"
exec 9>"$cache/docker28.lock"
flock 9
ensure "$root" build
ensure "$root/opt/docker-20.10" unpack_old
echo "$root"
