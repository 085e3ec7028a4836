#!/bin/bash
# What is known of compose's own files in the current folder. A hook file runs in the same shell
# and may set any option or variable, hence the prefix. hooks.go sets the two lists of names.
# shellcheck disable=SC2154

bulkhead_fail() {
	echo "$*" >&2
	exit 1
}

bulkhead_is_utf16() {
	local mark LC_ALL=C
	IFS= read -r -N 2 mark <"$1" && [[ $mark == $'\xff\xfe' || $mark == $'\xfe\xff' ]]
}

bulkhead_has_compose_file() {
	local name
	for name in "${bulkhead_compose_files[@]}"; do
		[[ -e $name || -L $name ]] && return
	done
	[[ -f .env ]] && LC_ALL=C grep -qasE $'^(\xef\xbb\xbf)?\\s*(export\\s+)?COMPOSE_FILE\\s*[=:]' < <(head -c 1M .env 2>/dev/null)
}

# Compose would wait for ever on a FIFO. A folder named .env is Python's, which it passes over.
bulkhead_check_compose_files() {
	local name
	bulkhead_has_compose_file || return 0
	for name in "${bulkhead_read_by_compose[@]}"; do
		[[ -f $name || -d $name || ! -e $name ]] || bulkhead_fail "$PWD/$name is not a file, nor a link to one"
	done
	[[ ! -f .env || ! -r .env ]] || ! bulkhead_is_utf16 .env || bulkhead_fail "$PWD/.env is UTF-16, which compose cannot read; save it as UTF-8"
}

# Compose would pass over such a file without a word, though it finds it on macOS and Windows.
bulkhead_check_letter_case() (
	LC_ALL=C
	set +f
	shopt -s nocaseglob nullglob
	for name in "${bulkhead_read_by_compose[@]}"; do
		[[ ! -e $name ]] || continue
		[[ $name != .env ]] || bulkhead_has_compose_file || continue
		# shellcheck disable=SC2043 # The brackets make it a pattern.
		for file in "${name%?}"["${name: -1}"]; do
			[[ -d $file ]] || bulkhead_fail "compose would not find $PWD/$file; rename it to $name"
		done
	done
)
