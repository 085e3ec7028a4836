# shellcheck shell=sh
# The first start gives root the password in $PASSWORD, on the socket too, and runs the SQL that the scripts in /init print.
if [ "$1" = mysqld ] || [ "$1" = mariadbd ]; then
	set -- "$@" --datadir=/data/files --socket=/tmp/mysql.sock --skip-name-resolve --performance-schema=0 --innodb-buffer-pool-size=16M
	if [ ! -d /data/files ]; then
		{
			echo "FLUSH PRIVILEGES; ALTER USER root@localhost IDENTIFIED BY '$PASSWORD';" | sed 's/; /;\n/'
			find /init -type f -exec sh {} \;
		} >/dev/shm/init.sql
		if [ "$1" = mysqld ]; then
			"$@" --initialize-insecure --init-file=/dev/shm/init.sql
		else
			mariadb-install-db --basedir=/usr --datadir=/data/files --auth-root-authentication-method=normal --skip-test-db --force >/dev/null
			"$@" --bootstrap </dev/shm/init.sql
		fi
		rm /dev/shm/init.sql
	fi
fi
