#!/bin/sh
# Makes `docker compose` work in a sandbox with whichever compose the host has.
for dir in /usr/local/lib /usr/local/libexec /usr/lib /usr/libexec; do
	plugin=$dir/docker/cli-plugins/docker-compose
	[ -x "$plugin" ] && exec "$plugin" "$@"
done
if [ "$1" = docker-cli-plugin-metadata ]; then
	echo '{"SchemaVersion": "0.1.0", "Vendor": "Bulkhead", "ShortDescription": "Runs docker-compose"}'
	exit
fi
shift
exec docker-compose "$@"
