#!/bin/bash
# Runs the hook named by $1 from each of the hook files that follow, or the other
# way round for `down`. A file's name may be empty. compose.bash comes before this.
readonly bulkhead_hook=$1
shift

# Prints a folder with a copy of the hook file as bash needs it, unless it was saved so.
bulkhead_clean_copy() {
	local text folder line_ends='s/\r$//' LC_ALL=C
	[[ -f $1 && -r $1 ]] || bulkhead_fail "$PWD/$1 is not a readable file"
	! bulkhead_is_utf16 "$1" || bulkhead_fail "$PWD/$1 is UTF-16, which bash cannot read; save it as UTF-8"
	! IFS= read -r -d '' -n 1048576 text <"$1" || bulkhead_fail "$PWD/$1 has a NUL byte or over 1 MiB; save it as UTF-8 text"
	[[ $text == $'\xef\xbb\xbf'* || $text == *$'\r'* ]] || return 0
	[[ $text == *$'\n'* ]] || line_ends='s/\r/\n/g'
	folder=$(mktemp -d) || exit
	# shellcheck disable=SC2016 # The copy goes back to where the file is.
	{ printf 'cd "$OLDPWD"; ' && sed $'1s/^\xef\xbb\xbf//; '"$line_ends" "$1"; } >"$folder/$1" && echo "$folder"
}

bulkhead_run() {
	local bulkhead_file=${1##*/} bulkhead_copy=
	cd "${1%/*}" 2>/dev/null || bulkhead_fail "$PWD/${1#./} is in a folder that hooks may not enter; give the folder the owner of $PWD"
	[[ ${1%/*} == . ]] || unset COMPOSE_PROJECT_NAME
	set -e
	[[ ! $bulkhead_file ]] || bulkhead_copy=$(bulkhead_clean_copy "$bulkhead_file")
	[[ $bulkhead_hook != up ]] || bulkhead_check_letter_case
	# shellcheck source=/dev/null
	if [[ $bulkhead_copy ]]; then
		cd "$bulkhead_copy"
		source "./$bulkhead_file" # By this path, BASH_SOURCE leads to the file's own folder.
	elif [[ $bulkhead_file ]]; then
		source "$PWD/$bulkhead_file"
	fi
	if [[ $bulkhead_hook != create ]] && declare -F "$bulkhead_hook" >/dev/null; then
		bulkhead_check_compose_files
		"$bulkhead_hook"
	elif [[ $bulkhead_hook =~ ^(up|down|create)$ ]] && bulkhead_has_compose_file; then
		bulkhead_check_compose_files
		case $bulkhead_hook in
		up) docker compose up -d ;;
		create) docker compose up --no-start ;;
		# Not `down`, which would cut containers off from their unnamed volumes.
		down) docker compose stop ;;
		esac
	fi
}

# After an apply, the sandbox has a wrapper for compose that builds what has changed.
if bulkhead_wrapper=$(command -v bulkhead-rebuild); then
	bulkhead_links=$(mktemp -d) || exit
	ln -s "$bulkhead_wrapper" "$bulkhead_links/docker"
	! command -v docker-compose >/dev/null || ln -s "$bulkhead_wrapper" "$bulkhead_links/docker-compose"
	PATH=$bulkhead_links:$PATH
fi

files=("$@")
result=0
for ((i = 0; i < ${#files[@]}; i++)); do
	[[ $bulkhead_hook == down ]] && file=${files[-1 - i]} || file=${files[i]}
	(bulkhead_run "$file") # Not in a condition, where `set -e` has no effect.
	code=$?
	((code == 0)) || result=$code
	((result == 0)) || [[ $bulkhead_hook == down ]] || break
done
exit "$result"
