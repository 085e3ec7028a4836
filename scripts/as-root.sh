#!/bin/bash
# Runs a command as root, where it may make cgroups beneath its own.
set -euo pipefail

# systemd owns the unified hierarchy, and hands out a part of it as a delegated scope.
if [[ -d /run/systemd/system && -e /sys/fs/cgroup/cgroup.controllers ]]; then
	set -- systemd-run --scope --quiet --collect --property=Delegate=yes -- "$@"
fi
if ((EUID == 0)); then exec "$@"; fi

# Root reads the caller's modules, but builds in a cache of its own.
kept=("PATH=$(go env GOROOT)/bin:$PATH:/usr/sbin:/sbin" "GOMODCACHE=$(go env GOMODCACHE)" GOFLAGS=-buildvcs=false GOPROXY=off)
for name in "${!BULKHEAD_TEST_@}" "${!RAPID_@}"; do kept+=("$name=${!name}"); done
exec sudo -H env "${kept[@]}" "$@"
