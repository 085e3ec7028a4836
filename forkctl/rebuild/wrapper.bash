#!/bin/bash
# Stands in for docker and docker-compose in an up hook, through links in a folder at the front of PATH.
# Before compose makes containers, it builds the services whose sources are in the list of changes.
PATH=${PATH//"${0%/*}:"/}
compose=("${0##*/}")
if [[ ${compose[0]} == docker ]]; then
	[[ ${1-} == compose ]] || exec docker "$@"
	compose+=(compose)
	shift
fi
while [[ ${1-} == -* ]]; do
	case $1 in
	-f | --file | -p | --project-name | --project-directory | --profile | --env-file | --ansi | --progress | --parallel | --log-level)
		[[ ${2-} != - ]] || piped=1
		compose+=("$1")
		shift
		;;
	esac
	compose+=("${1-}")
	shift
done
[[ ${1-} =~ ^(up|create|run)$ && " $* " != *' --no-build '* && " $* " != *' --build '* ]] || exec "${compose[@]}" "$@"
# A file on standard input can be read only once, so all its services are built.
[[ ! ${piped-} ]] || exec "${compose[@]}" "$1" --build "${@:2}"

# has_changed takes a value of a build section, which may be the path of a context or a Dockerfile.
has_changed() {
	local source=${1#[\"\']}
	[[ $source == /* || ($key == dockerfile && $source) ]] || return
	[[ $source == /* ]] || source=$context/$source
	if [[ $source == *[\ \"\'\\]* ]]; then # YAML may have quoted or folded it, so its start must do.
		grep -qaF -- "${source%%[ \"\'\\]*}" /.bulkhead/changes
	else
		grep -qaF -e "$(realpath -ms -- "$source")/" -e "$(realpath -m -- "$source")/" /.bulkhead/changes
	fi
}

# Every version of compose prints its configuration with sorted keys, absolute contexts and this indentation.
config=$("${compose[@]}" config </dev/null) || exit
declare -A changed=()
while IFS= read -r line; do
	if [[ $line =~ ^[^\ ] ]]; then
		section=$line in_build=
	elif [[ $section != services: ]]; then
		continue
	elif [[ $line =~ ^\ \ [\"\']?([[:alnum:]._-]+) ]]; then
		service=${BASH_REMATCH[1]} in_build=
	elif [[ $line =~ ^\ {4}[^\ ] ]]; then
		in_build=
		[[ $line != '    build:' ]] || in_build=1
	elif [[ $in_build && $line =~ ^\ +([^:]+):\ (.*) ]]; then
		key=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]}
		[[ $key != context ]] || context=$value
		if has_changed "$value" || grep -qaxF -- "service $service" /.bulkhead/changes; then changed[$service]=1; fi
	fi
done <<<"$config"
if ((${#changed[@]})); then
	echo "Building ${!changed[*]}, whose sources an apply has changed" >&2
	"${compose[@]}" build "${!changed[@]}" </dev/null >&2 || exit
fi
exec "${compose[@]}" "$@"
