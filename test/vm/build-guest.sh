#!/bin/bash
# Builds the Debian 13 guest unless the user's cache has it, and prints its folder.
# The folder is named after this script's checksum, so a change here builds a new one.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

packages=(
	linux-image-cloud-amd64 tiny-initramfs systemd-sysv systemd-resolved udev dbus kmod apparmor ufw openssh-server
	docker.io docker-cli docker-compose docker-buildx python3-docker
	btrfs-progs xfsprogs e2fsprogs cryptsetup-bin dmsetup iptables nftables iproute2 procps libseccomp2
	restic rclone rsync postgresql busybox-static curl dnsmasq-base docker-registry git make rpm sudo man-db bash-completion xz-utils age jq tpm2-tools
)

# before_packages ROOT
before_packages() {
	install -D -m 644 /dev/stdin "$1/etc/postgresql-common/createcluster.d/none.conf" <<<'create_main_cluster = false'
	install -D -m 644 /dev/stdin "$1/usr/lib/modprobe.d/unused.conf" <<<$'blacklist kvm_amd\nblacklist kvm_intel\nblacklist ata_generic\nblacklist ata_piix'
}

# after_packages ROOT. The tests come in by SSH over a serial port: the guest has no network card.
# shellcheck disable=SC2016 # The guest's shell expands these.
after_packages() {
	cat >"$1/etc/systemd/system/test-port.service" <<-'EOF'
		[Unit]
		Requires=dev-virtio\x2dports-test.device
		After=dev-virtio\x2dports-test.device
		[Service]
		ExecStart=/usr/sbin/sshd -i -o PermitRootLogin=yes -o PermitEmptyPasswords=yes -o UsePAM=no -o LoginGraceTime=0
		RuntimeDirectory=sshd
		StandardInput=file:/dev/virtio-ports/test
		StandardOutput=file:/dev/virtio-ports/test
		StandardError=journal
		[Install]
		WantedBy=multi-user.target
	EOF
	echo guest >"$1/etc/hostname"
	printf '127.0.0.1 localhost guest\n::1 localhost\n' >"$1/etc/hosts"
	printf '/dev/vda / ext4 defaults 0 0\n/dev/vdb /mnt ext4 ro 0 0\n' >"$1/etc/fstab"
	chroot "$1" sh -ec '
		mktirfs -m no --include-modules=virtio_pci,virtio_blk,ext4 -o "$(realpath /initrd.img)" "$(ls /lib/modules)"
		passwd -qd root
		mkdir -p /etc/systemd/system-generators
		ln -s /dev/null /etc/systemd/system-generators/systemd-ssh-generator
		touch /etc/.updated /var/.updated
		systemctl -q enable test-port
		systemctl -q disable docker docker.socket containerd docker-registry postgresql ssh
		systemctl -q mask timers.target getty.target e2scrub_reap ldconfig systemd-binfmt'
}

build() {
	local draft=$1 mirror
	# shellcheck disable=SC2016 # apt fills this in.
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | head -n 1 || true)
	mmdebstrap --mode=root --variant=apt --architectures=amd64 --include="${packages[*]}" \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--setup-hook="bash '$0' before_packages \"\$1\"" --customize-hook="bash '$0' after_packages \"\$1\"" \
		trixie "$draft/root" ${mirror:+"$mirror"}
	cp -L "$draft/root/vmlinuz" "$draft/root/initrd.img" "$draft"
	truncate -s 40G "$draft/disk.img"
	mkfs.ext4 -q -N 400000 -J size=64 -d "$draft/root" "$draft/disk.img"
	rm -rf --one-file-system "$draft/root"
	chmod -R a+rX "$draft"
}

if (($#)); then
	"$@"
	exit
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/bulkhead
guest=$cache/guest-$(sha256sum <"$0" | cut -c 1-12)
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
if [[ ! -d $guest ]]; then
	echo "building the guest in $guest" >&2
	sudo=()
	((EUID == 0)) || sudo=(sudo)
	"${sudo[@]}" rm -rf --one-file-system "$cache/draft"
	mkdir "$cache/draft"
	"${sudo[@]}" unshare --mount --pid --fork --mount-proc bash "$(realpath "$0")" build "$cache/draft" &>"$cache/build.log" ||
		{ tail -n 30 "$cache/build.log" >&2 && exit 1; }
	mv "$cache/draft" "$guest"
fi
echo "$guest"
