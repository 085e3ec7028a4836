package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRemediesFitTheHost(t *testing.T) {
	const debian12, debian13 = "ID=debian\nVERSION_CODENAME=bookworm", "ID=debian\nVERSION_CODENAME=trixie"
	const mint, rocky = "ID=linuxmint\nID_LIKE=\"ubuntu debian\"", "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\""
	for _, c := range []struct {
		release    string
		dockersOwn bool
		need, want string
	}{
		{debian12, false, "docker", "apt-get install docker.io"},
		{debian13, false, "docker", "apt-get install docker-cli"},
		{debian12, false, "buildx", "Docker's own packages, as https://docs.docker.com/engine/install/ says"},
		{debian12, true, "buildx", "apt-get install docker-buildx-plugin"},
		{debian13, true, "runc", "apt-get install containerd.io"},
		{debian13, true, "nft", "apt-get install nftables"},
		{mint, false, "compose", "apt-get install docker-compose-v2"},
		{"ID=fedora", false, "dockerd", "dnf install moby-engine"},
		{rocky, false, "dockerd", "says"},
		{rocky, true, "dockerd", "dnf install docker-ce"},
		{"ID=opensuse-leap\nID_LIKE='suse opensuse'", false, "mkfs.btrfs", "zypper install btrfsprogs"},
		{"ID=arch", false, "cryptsetup", "pacman -S cryptsetup"},
		{"", false, "docker", "install the package docker"},
	} {
		assert.Regexp(t, c.want+"$", host{parseRelease(c.release), c.dockersOwn}.install(c.need))
	}
}

func TestCheckDockerVersion(t *testing.T) {
	assert.NoError(t, checkDockerVersion("Docker version 20.10.24+dfsg1, build 5d6db84"))
	assert.NoError(t, checkDockerVersion("Docker version v28.5.2, build unknown"))
	assert.EqualError(t, checkDockerVersion("Docker version 19.03.15, build 99e3ed8"), "19.03 is older than 20.10")
	assert.ErrorContains(t, checkDockerVersion("podman version 5.4.2"), "podman")
}
