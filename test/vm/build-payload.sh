#!/bin/bash
# Makes the disk that the guest has at /mnt, after `make build package`. Everything is compiled here,
# since that would take hours under emulation.
#   src/       the checkout, with bin/, the prepared example and each suite's test binary
#   packages/  the .deb and the .rpm, and upgrade/ with a .deb of a later version
#   clone/     with WITH_CLONE set, a git clone of the last commit after `make stage`
# usage: build-payload.sh DISK
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH=$PWD/.cache/tools/bin:$PATH:/usr/sbin:/sbin

dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
mkdir -p "$dir"/{src,packages/upgrade}
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$dir/src"
install -D -t "$dir/src/bin" bin/bulkhead bin/bulkhead-cell
CGO_ENABLED=0 go build -tags crashpoints -o "$dir/src/bin/crashing/" ./cmd/bulkhead
"$dir/src/examples/shop/prepare.sh"
for package in forkctl/volume test/e2e; do
	CGO_ENABLED=0 go test -c -o "$dir/src/$package/suite.test" "./$package"
done

cp dist/*.deb dist/*.rpm "$dir/packages"
VERSION=9999 GOARCH=amd64 nfpm package -f packaging/nfpm.yaml -p deb -t "$dir/packages/upgrade" >/dev/null

if [[ ${WITH_CLONE-} ]]; then
	git clone --quiet "file://$PWD" "$dir/clone"
	make --silent -C "$dir/clone" stage
fi

chmod -R a+rX "$dir"
rm -f "$1"
truncate -s 4G "$1"
mkfs.ext4 -q -O ^has_journal -d "$dir" "$1"
