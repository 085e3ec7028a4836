#!/bin/sh
# usage: bulkhead-stock missing PLACE...
#        bulkhead-stock unpack INSTRUCTIONS PLACE... <TAR
# Places are relative to the home folder.
set -e
cd
action=$1
shift
has() { [ -e "$1" ] || [ -L "$1" ]; }
if [ "$action" = missing ]; then
	for place; do has "$place" || printf '%s\0' "$place"; done
	exit
fi

instructions=$1
shift
mkdir -p .bulkhead
new=$(mktemp -d .bulkhead/new.XXXXXX)
trap 'rm -rf "$new"' EXIT
tar -xf - -C "$new"
[ -e "$new/whole" ] # The last entry: a stream that was cut short puts nothing in place.
exec 9>.bulkhead/lock
flock 9 # Another run may be doing the same.
for place; do
	! has "$place" || continue
	mkdir -p -- "$(dirname -- "$place")"
	mv -T -- "$new/home/$place" "$place"
done
if [ -n "$instructions" ] && ! grep -qsF "$(head -n 1 "$BULKHEAD_NOTE")" "$instructions"; then
	mkdir -p "$(dirname "$instructions")"
	{ [ ! -e "$instructions" ] || { cat "$instructions" && echo; }; cat "$BULKHEAD_NOTE"; } >"$new/note"
	mv -T "$new/note" "$instructions"
fi
