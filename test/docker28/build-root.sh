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

# build ROOT
build() {
	local mirror valid_until
	# shellcheck disable=SC2016 # apt fills this in.
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | head -n 1 || true)
	valid_until=$(apt-config dump Acquire::Check-Valid-Until) # mmdebstrap does not inherit it.
	# shellcheck disable=SC2016 # mmdebstrap's shell expands this.
	mmdebstrap --mode=root --variant=apt --include="${packages[*]}" ${valid_until:+--aptopt="$valid_until"} \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--setup-hook='echo "create_main_cluster = false" | install -D -m 644 /dev/stdin "$1/etc/postgresql-common/createcluster.d/none.conf"' \
		"$suite" "$1" ${mirror:+"$mirror"}
	printf '127.0.0.1 localhost\n::1 localhost\n' >"$1/etc/hosts"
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
if [[ ! -d $root ]]; then
	echo "making Debian testing's root in $root" >&2
	sudo=()
	((EUID == 0)) || sudo=(sudo)
	"${sudo[@]}" rm -rf --one-file-system "$root.draft"
	"${sudo[@]}" unshare --mount --pid --fork --mount-proc bash "$(realpath "$0")" build "$root.draft" &>"$cache/docker28.log" ||
		{ tail -n 30 "$cache/docker28.log" >&2 && exit 1; }
	"${sudo[@]}" mv "$root.draft" "$root"
fi
echo "$root"
