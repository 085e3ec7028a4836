#!/bin/bash
# Installs what is missing for the given purposes on Debian or Ubuntu, and nothing else.
# No service is started or enabled. What the distribution lacks goes into .cache/.
#
# usage: scripts/deps.sh [build|demo|test|lint|bench|vm|docker28]...     (default: test lint)
set -euo pipefail
cd "$(dirname "$0")/.."

GOTOOLCHAIN=$(sed -n 's/^export GOTOOLCHAIN := //p' Makefile)
export GOTOOLCHAIN
tools=$PWD/.cache/tools
PATH=$PWD/.cache/go/bin:$PATH:/usr/sbin:/sbin
missing=()

have() { command -v "$1" >/dev/null; }
have_tool() { [[ -x $tools/bin/$1 ]] || have "$1"; }
say() { echo "deps: $*" >&2; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# need PROGRAM PACKAGE... notes packages; "a|b" is the first that apt offers, and "a|" is optional.
need() { have "$1" || missing+=("${@:2}"); }

apt_update() {
	have apt-get || { say "this is not Debian or Ubuntu; install these yourself: $*"; exit 1; }
	[[ ${updated-} ]] || as_root apt-get update -qq
	updated=1
}

first_offered() {
	local name names
	IFS='|' read -ra names <<<"$1"
	for name in "${names[@]}"; do
		if [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]]; then echo "$name" && return; fi
	done
	[[ $1 == *'|' ]] || { say "apt offers no $1; on Ubuntu, enable the universe component"; return 1; }
}

install_missing() {
	((${#missing[@]})) || return 0
	apt_update "${missing[@]}"
	local choice name packages=()
	for choice in "${missing[@]}"; do
		name=$(first_offered "$choice")
		[[ -z $name ]] || packages+=("$name")
	done
	missing=()
	((${#packages[@]})) || return 0
	say "installing ${packages[*]}"
	as_root scripts/apt-install.sh "${packages[@]}"
}

# From 1.21 on, Go fetches GOTOOLCHAIN by itself. An older one can fetch it as a module, which the checksum database vouches for.
install_go() {
	local current module
	current=$(cd / && GOTOOLCHAIN=local go env GOVERSION)
	printf '%s\n' go1.21 "$current" | sort -CV && return
	say "fetching $GOTOOLCHAIN into .cache/go"
	module=golang.org/toolchain@v0.0.1-$GOTOOLCHAIN.linux-$(cd / && go env GOHOSTARCH)
	(cd / && GOTOOLCHAIN=local go mod download "$module")
	mkdir -p .cache
	rm -rf .cache/go .cache/go.new
	cp -r --no-preserve=mode "$(cd / && go env GOMODCACHE)/$module" .cache/go.new
	chmod -R +x .cache/go.new/{bin,pkg/tool}
	find .cache/go.new -name _go.mod -execdir cp {} go.mod \;
	mv .cache/go.new .cache/go
	hash -r
}

# unpack PACKAGE DIR is for a package whose installation would remove another.
unpack() {
	apt_update "$1"
	say "unpacking $1 into .cache/tools"
	mkdir -p "$2"
	(cd "$2" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1" && dpkg-deb -x ./*.deb . && rm ./*.deb)
}

# Installing syslog-ng would remove the machine's own syslog daemon.
install_syslog_ng() {
	have_tool syslog-ng && return
	local root=$tools/syslog-ng
	unpack syslog-ng-core "$root"
	mapfile -t missing < <(LC_ALL=C apt-cache depends syslog-ng-core | sed -n 's/^  Depends: \(lib.*\)/\1/p')
	install_missing
	install -D /dev/stdin "$tools/bin/syslog-ng" <<-EOF
		#!/bin/sh
		LD_LIBRARY_PATH='$root/usr/lib/syslog-ng' exec '$root/usr/sbin/syslog-ng' --module-path '$(dirname "$(find "$root" -name libafprog.so)")' "\$@"
	EOF
}

# Installing busybox-static would remove the busybox that the initramfs is built from.
install_busybox() {
	[[ -x $tools/bin/busybox ]] && return
	have busybox && ! ldd "$(command -v busybox)" &>/dev/null && return
	local dir
	dir=$(mktemp -d)
	unpack busybox-static "$dir"
	install -D "$(find "$dir" -type f -path '*/bin/busybox')" "$tools/bin/busybox"
	rm -r "$dir"
}

# from_conda PROGRAM=PACKAGE... is a no-op without micromamba.
from_conda() {
	have micromamba || return 0
	local pair packages=()
	for pair; do [[ -x $tools/bin/${pair%=*} ]] || packages+=("${pair#*=}"); done
	((${#packages[@]})) || return 0
	say "installing ${packages[*]} from conda-forge into .cache/tools"
	mkdir -p "$tools/conda-meta" && touch "$tools/conda-meta/history"
	micromamba install -q -y -p "$tools" --override-channels -c conda-forge "${packages[@]}"
}

# server_from_conda PROGRAM PACKAGE... gives a server a prefix of its own, since their libraries conflict.
server_from_conda() {
	have micromamba && [[ ! -x .cache/servers/$1/bin/$1 ]] || return 0
	say "installing ${*:2} from conda-forge into .cache/servers/$1"
	micromamba create -q -y -p "$PWD/.cache/servers/$1" --override-channels -c conda-forge "${@:2}"
}

from_go() {
	have_tool "$1" && return
	say "building $2 into .cache/tools"
	GOBIN=$tools/bin go install "$2"
}

# from_npm PACKAGE VERSION
from_npm() {
	[[ -d .cache/npm/node_modules/$1 ]] && return
	say "installing $1 into .cache/npm"
	npm install --silent --ignore-scripts --no-package-lock --no-audit --prefix .cache/npm "$1@$2"
}

# Their install scripts only link the platform's binary into place, and would run it outside a private host.
install_agents() {
	local modules=.cache/agents/node_modules
	[[ $modules/opencode-ai/bin/opencode.exe -ef $(echo $modules/opencode-linux-*64/bin/opencode) ]] && return
	say "installing the agents' programs into .cache/agents"
	npm install --silent --ignore-scripts --no-package-lock --no-audit --prefix .cache/agents \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5
	ln -f $modules/@anthropic-ai/claude-code-linux-*64/claude $modules/@anthropic-ai/claude-code/bin/claude.exe
	ln -f $modules/opencode-linux-*64/bin/opencode $modules/opencode-ai/bin/opencode.exe
}

purposes=" ${*:-test lint} "
wants() { [[ $purposes =~ \ ($1)\  ]]; }
for purpose in $purposes; do
	[[ $purpose =~ ^(build|demo|test|lint|bench|vm|docker28)$ ]] || { say "unknown purpose: $purpose"; exit 2; }
done

need go golang-go ca-certificates
need gcc gcc libc6-dev
need make make
need pkg-config 'pkgconf|pkg-config'
pkg-config --exists libseccomp 2>/dev/null || missing+=(libseccomp-dev)
if wants 'demo|test|bench'; then
	need dockerd docker.io 'docker-buildx|'
	need docker 'docker-cli|docker.io'
	docker compose version &>/dev/null || need docker-compose 'docker-compose-v2|docker-compose'
	need mkfs.btrfs btrfs-progs
	need mkfs.ext4 e2fsprogs
	need cryptsetup cryptsetup-bin
	need iptables iptables
	need nft nftables
	need ip iproute2
	need ps procps
	need mount mount
	need curl curl
	compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
fi
if wants 'test|bench'; then
	need mkfs.xfs xfsprogs
	need sshd openssh-server
	need ssh openssh-client
	need rsync rsync
	need dnsmasq dnsmasq-base
	need restic restic
	need docker-registry docker-registry
	/usr/bin/python3 -c 'import docker' 2>/dev/null || missing+=(python3-docker)
fi
if wants test; then
	need npm npm
	need java default-jdk-headless
	need php php-cli
	[[ -x /usr/bin/pip ]] || missing+=(python3-pip)
	need xz xz-utils
	need age age
	need jq jq
	need strip binutils
	need mariadbd mariadb-server
	need rabbitmq-server rabbitmq-server
	need redis-server redis-server
	need git git
	need nginx nginx
	need openssl openssl
	need chromium 'chromium|chromium-browser'
fi
# The proxy is tested with the distribution's old compose too, where there still is one.
if wants test && [[ ! -x /usr/bin/docker-compose ]]; then missing+=('docker-compose|'); fi
if wants lint; then
	need git git
	need shellcheck shellcheck
fi
if wants bench; then need haproxy haproxy; fi
if wants 'vm|docker28'; then need mmdebstrap mmdebstrap 'debian-archive-keyring|'; fi
if wants vm; then need qemu-system-x86_64 qemu-system-x86; fi
if wants vm; then need swtpm swtpm; fi
install_missing
install_go

if wants 'demo|test|bench'; then install_busybox; fi
if wants 'test|bench'; then
	from_conda docker=docker-cli docker-compose=docker-compose docker-buildx=docker-buildx
fi
if wants 'test|lint'; then
	from_conda opa=opa
	from_go opa "github.com/open-policy-agent/opa@$(go list -m -f '{{.Version}}' github.com/open-policy-agent/opa)"
fi
if wants test; then install_syslog_ng; fi
if wants test; then from_conda rclone=rclone; fi
if wants test; then from_conda traefik=traefik; fi
if wants test; then server_from_conda mysqld mysql-server mysql-client; fi
if wants test; then server_from_conda mongod mongodb; fi
if wants test; then from_npm @modelcontextprotocol/sdk 1.32.3; fi
if wants test; then from_npm dockerode 5.0.1 && from_npm testcontainers 10.28.0; fi
if wants 'test|bench'; then install_agents; fi
if wants test; then from_go gotestsum gotest.tools/gotestsum@v1.13.0; fi
if wants lint; then
	from_conda regal=regal golangci-lint=golangci-lint
	from_go regal github.com/open-policy-agent/regal@v0.39.0
	from_go golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
fi
# Tests build programs on private hosts, which have no network.
if wants 'test|bench'; then go mod download; fi
