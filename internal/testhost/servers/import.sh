#!/bin/bash
# Packs servers of this machine as images of the same names, and imports them into $DOCKER_HOST.
# Each has BusyBox, the user db (999), and the script NAME.sh of this folder as its entrypoint.
#
# usage: import.sh [postgres|mariadb|mysql|mongodb|rabbitmq|redis]...
set -euo pipefail
here=$(dirname "$(realpath "$0")")
cache=$(realpath -m "$here/../../../.cache")
PATH=$cache/tools/bin:$PATH:/usr/sbin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 022

# libraries FILE... copies what they load. conda-forge's go where the loader looks first.
libraries() {
	local library
	ldd "$@" | grep -oP '\s\K/\S+' | sort -u | while read -r library; do
		case $(realpath "$library") in
		"$cache"/*) install -D "$library" "$root/usr/local/lib/${library##*/}" ;;
		*) cp -Ln --parents -t "$root" "$library" ;;
		esac
	done
}

# programs PROGRAM... puts them on the image's PATH.
programs() {
	local name path
	for name; do
		path=$(command -v "$name") || { echo "$name is missing; run scripts/deps.sh" >&2 && exit 1; }
		strip -o "$root/usr/local/bin/${name##*/}" "$path"
		libraries "$path"
	done
}

trees() { cp -r --parents -t "$root" "$@"; }

for image; do
	root=$scratch/$image path=/usr/local/bin:/usr/bin:/bin entrypoint=$image
	mkdir -p "$root"/{bin,etc,tmp,data,init,usr/local/bin}
	chmod 1777 "$root/tmp"
	cp "$(command -v busybox)" "$root/bin"
	busybox --list | grep -vx busybox | xargs -I{} ln -s busybox "$root/bin/{}"
	printf '%s\n' root:x:0:0::/:/bin/sh db:x:999:999::/data:/bin/sh >"$root/etc/passwd"
	printf '%s\n' root:x:0: db:x:999: >"$root/etc/group"
	programs setpriv
	case $image in
	postgres)
		version=$(find /usr/lib/postgresql -name initdb | sort -V | tail -1 | cut -d/ -f5)
		files=("/usr/lib/postgresql/$version"/{bin/{postgres,initdb,psql,pg_isready,pg_dump,pg_dumpall,pg_restore,pgbench},lib/{plpgsql,dict_snowball,citext}.so})
		trees -L "${files[@]}" "/usr/share/postgresql/$version" /usr/share/zoneinfo/UTC
		libraries "${files[@]}"
		path=/usr/lib/postgresql/$version/bin:$path
		;;
	mariadb)
		programs mariadbd mariadb mariadb-dump my_print_defaults resolveip
		trees /usr/lib/mysql/plugin/auth_ed25519.so /usr/lib/*/libmariadb3/plugin/client_ed25519.so /usr/bin/mariadb-install-db
		for share in /usr/share/{mysql,mariadb}; do [[ ! -d $share ]] || trees "$share"; done
		ln -s ../local/bin/{mariadbd,my_print_defaults,resolveip} "$root/usr/bin"
		ln -s bin "$root/usr/sbin"
		entrypoint=mysql
		;;
	mysql) programs "$cache"/servers/mysqld/bin/{mysqld,mysql,mysqldump} ;;
	mongodb) programs "$cache/servers/mongod/bin/mongod" bash ;;
	rabbitmq)
		trees /usr/lib/{erlang,rabbitmq}
		libraries /usr/lib/erlang/{erts-*/bin/{beam.smp,epmd},lib/crypto-*/priv/lib/crypto.so}
		path=/usr/lib/rabbitmq/bin:/usr/lib/erlang/bin:$path
		;;
	redis) programs redis-server redis-cli ;;
	esac
	# shellcheck disable=SC2016 # It is for the container's shell.
	{
		echo '#!/bin/sh -e'
		echo '[ "$(id -u)" != 0 ] || { chown db:db /data; exec /usr/local/bin/setpriv --reuid db --regid db --clear-groups "$0" "$@"; }'
		[[ ! -e $here/$entrypoint.sh ]] || cat "$here/$entrypoint.sh"
		echo 'exec "$@"'
	} | install /dev/stdin "$root/entrypoint"
	tar -C "$root" --owner=0 --group=0 -c . |
		docker import -c "ENV PATH=$path HOME=/data" -c 'ENTRYPOINT ["/entrypoint"]' -c 'WORKDIR /data' - "$image"
	rm -rf "$root"
done
