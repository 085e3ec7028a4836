package database_test

import data.bulkhead.docker

_db := {"kind": "container", "labels": {"com.docker.compose.service": "db"}}

_data := {"kind": "volume", "labels": {"com.docker.compose.volume": "data"}}

_web := {"kind": "container", "labels": {"com.docker.compose.service": "web"}}

_asks(kind, operation, touches) := count(asks) if {
	asks := docker.ask with input as {"repo": {"kind": kind}, "operation": operation, "touches": touches}
}

test_exec if _asks("grand", "ContainerExec", [_db, _data]) == 1

test_volume_alone if _asks("grand", "VolumeDelete", [_data]) == 1

test_another_container if _asks("grand", "ContainerExec", [_web]) == 0

test_logs if _asks("grand", "ContainerLogs", [_db, _data]) == 0

test_fork if _asks("fork", "ContainerExec", [_db, _data]) == 0
