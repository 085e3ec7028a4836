package doctor

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

// distribution knows how a family of distributions names and installs packages.
type distribution struct {
	// ids are as in os-release's ID and ID_LIKE.
	ids              []string
	install, upgrade string
	// packages has the package of each need that is not named after it.
	packages map[string]string
}

// dockersOwn are the names in Docker's own repositories, which conflict with the distributions'.
var dockersOwn = map[string]string{
	"dockerd": "docker-ce", "docker": "docker-ce-cli", "containerd": "containerd.io", "runc": "containerd.io",
	"compose": "docker-compose-plugin", "buildx": "docker-buildx-plugin",
}

// commonPackages hold unless a distribution has another.
var commonPackages = map[string]string{
	"nft": "nftables", "mkfs.ext4": "e2fsprogs", "mkfs.btrfs": "btrfs-progs",
	"dockerd": "docker", "compose": "docker-compose", "buildx": "docker-buildx",
}

// distributions has each derivative before its origin.
var distributions = []distribution{
	{[]string{"ubuntu"}, "apt-get install", "apt-get install", map[string]string{
		"dockerd": "docker.io", "docker": "docker.io", "compose": "docker-compose-v2", "cryptsetup": "cryptsetup-bin",
		"kernel": "linux-generic-hwe-$(lsb_release -rs)",
	}},
	{[]string{"debian"}, "apt-get install", "apt-get install", map[string]string{
		"dockerd": "docker.io", "docker": "docker.io", "cryptsetup": "cryptsetup-bin", "kernel": "linux-image-generic",
	}},
	{[]string{"rhel", "centos"}, "dnf install", "dnf upgrade", map[string]string{"iptables": "iptables-nft"}},
	{[]string{"fedora"}, "dnf install", "dnf upgrade", map[string]string{"dockerd": "moby-engine", "docker": "docker-cli", "iptables": "iptables-nft"}},
	{[]string{"suse", "opensuse"}, "zypper install", "zypper update", map[string]string{"mkfs.btrfs": "btrfsprogs", "kernel": "kernel-default"}},
	{[]string{"arch"}, "pacman -S", "pacman -Syu", map[string]string{"kernel": "linux"}},
}

// host is what decides the remedies.
type host struct {
	// release has the keys of os-release.
	release map[string]string
	// hasDockersOwn holds if Docker comes from its own repository.
	hasDockersOwn bool
}

func thisHost() host {
	text, err := os.ReadFile("/etc/os-release")
	if err != nil {
		text, _ = os.ReadFile("/usr/lib/os-release") // Without either, the remedies name no package manager.
	}
	signs := []string{"/var/lib/dpkg/info/docker-ce.list", "/var/lib/dpkg/info/docker-ce-cli.list", "/var/lib/dpkg/info/containerd.io.list", "/etc/yum.repos.d/docker-ce.repo"}
	return host{parseRelease(string(text)), slices.ContainsFunc(signs, func(path string) bool { return exists(path) == nil })}
}

func parseRelease(text string) map[string]string {
	release := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		release[key] = strings.Trim(value, `"'`)
	}
	return release
}

func (h host) distribution() distribution {
	ids := strings.Fields(h.release["ID"] + " " + h.release["ID_LIKE"])
	for _, d := range distributions {
		if slices.ContainsFunc(d.ids, func(id string) bool { return slices.Contains(ids, id) }) {
			return d
		}
	}
	return distribution{install: "install the package", upgrade: "upgrade the package"}
}

// install returns the command that installs a need, which is a program, a plugin of Docker's or "kernel".
func (h host) install(need string) string { return h.remedy(h.distribution().install, need) }

func (h host) upgrade(need string) string { return h.remedy(h.distribution().upgrade, need) }

func (h host) remedy(command, need string) string {
	d := h.distribution()
	name := cmp.Or(d.packages[need], commonPackages[need], need)
	own, isDockers := dockersOwn[need]
	isDebian12 := h.release["VERSION_CODENAME"] == "bookworm"
	switch {
	case isDockers && h.hasDockersOwn:
		name = own
	case isDockers && slices.Contains(d.ids, "rhel"), need == "buildx" && isDebian12:
		return "this distribution does not package it; install Docker's own packages, as https://docs.docker.com/engine/install/ says"
	case need == "docker" && d.ids != nil && d.ids[0] == "debian" && !isDebian12:
		name = "docker-cli"
	}
	return command + " " + name
}
