#!/bin/bash
# Installs or removes what `make stage` put in dist/stage. Needs root, unless DESTDIR is set.
# usage: install.sh install|uninstall PREFIX [DESTDIR]
set -euo pipefail
cd "$(dirname "$0")/../dist/stage"
scripts=../../packaging/scripts
action=$1 prefix=$2 destdir=${3-}
export PATH=$prefix/bin:$PATH:/usr/sbin:/sbin

if [[ $prefix != /usr && $prefix != /usr/local ]]; then
	echo "PREFIX must be /usr/local or /usr, where systemd looks" >&2
	exit 2
fi
on_this_host() { [[ $destdir ]] || "$@"; }

if [[ $action == install ]]; then
	previous=
	[[ ! -e $prefix/bin/bulkhead ]] || previous=installed
	find . -type f -printf '%m %P\n' | while read -r mode file; do
		# By way of another name, so that a program is never missing or half written.
		install -D -m "$mode" "$file" "$destdir$prefix/$file.new"
		mv "$destdir$prefix/$file.new" "$destdir$prefix/$file"
	done
	on_this_host "$scripts/after-install.sh" configure "$previous"
else
	on_this_host "$scripts/before-remove.sh" 0
	find . -type f -printf '%P\n' | while read -r file; do rm -f "$destdir$prefix/$file"; done
	on_this_host "$scripts/after-remove.sh" 0
fi
