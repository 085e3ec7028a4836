#!/bin/bash
# Runs the hook named by $1 in the working folder and then in its subfolders,
# or the other way round for `down`. HOOK_FILES and COMPOSE_FILES hold file names.
hook=$1
shopt -s nullglob

fail() {
	echo "$*" >&2
	exit 1
}

# Prints the current folder's hook file, in whichever letter case it was saved.
find_hook_file() {
	local name file LC_ALL=C # In other locales, more letters count as these.
	shopt -s nocaseglob
	for name in $HOOK_FILES; do
		# shellcheck disable=SC2043 # The brackets make it a pattern.
		for file in ["${name:0:1}"]"${name:1}"; do
			[[ -f $file && -r $file ]] || fail "$PWD/$file is not a readable file"
			echo "$PWD/$file"
			return
		done
	done
}

has_compose_file() {
	local name
	for name in $COMPOSE_FILES; do
		[[ -e $name ]] && return
	done
	return 1
}

run_in_folder() {
	local hook_file
	cd "$1" 2>/dev/null || return 0 # A service's private data folder.
	hook_file=$(find_hook_file) || exit
	if [[ $1 != . ]]; then
		[[ $hook_file ]] || return 0
		unset COMPOSE_PROJECT_NAME
	fi
	shopt -u nullglob
	set -e
	if [[ ! $hook_file ]]; then
		:
	elif LC_ALL=C grep -qE $'^\xef\xbb\xbf|\r$' "$hook_file"; then
		# shellcheck source=/dev/null
		source <(LC_ALL=C sed $'1s/^\xef\xbb\xbf//; s/\r$//' "$hook_file")
	else
		# shellcheck source=/dev/null
		source "$hook_file"
	fi
	if declare -F "$hook" >/dev/null; then
		"$hook"
	elif has_compose_file; then
		case $hook in
		up) docker compose up -d ;;
		# Not `down`, which would cut containers off from their unnamed volumes.
		down) docker compose stop ;;
		esac
	fi
}

mapfile -d '' folders < <(
	printf '.\0'
	for folder in ./*/; do
		[[ -L ${folder%/} ]] || printf '%s\0' "${folder%/}"
	done | LC_ALL=C sort -fz
)
result=0
for ((i = 0; i < ${#folders[@]}; i++)); do
	[[ $hook == down ]] && folder=${folders[-1 - i]} || folder=${folders[i]}
	(run_in_folder "$folder") # Not in a condition, where `set -e` has no effect.
	code=$?
	((code == 0)) || result=$code
	((result == 0)) || [[ $hook == down ]] || break
done
exit "$result"
