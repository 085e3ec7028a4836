# METADATA
# description: What may be mounted, whether through Binds, Mounts, Tmpfs or a volume's driver options.
package bulkhead.rules.mounts

deny contains {
	"rule": "mount-type",
	"message": sprintf("a mount of type %q (%s) could reach a device or share of the host", [mount.type, mount.field]),
	"hint": "use a plain volume, a tmpfs or a bind",
} if {
	some mount in input.mounts
	not mount.type in {"bind", "volume", "tmpfs", "image"}
}

deny contains {
	"rule": "volume-driver",
	"message": sprintf("the volume driver %q runs with the daemon's rights", [driver]),
	"hint": "use the local driver",
} if {
	some driver in _drivers
	not driver in {"", "local"}
}

deny contains {
	"rule": "mount-option",
	"message": sprintf("the option %q lets the mount at %q change other mounts", [option, mount.target]),
	"hint": "leave it out",
} if {
	some mount in input.mounts
	some option in mount.options
	_is_unsafe(mount.type, option)
}

# METADATA
# description: The binds that no grant covers. A grant is {path, read_only}, and covers all beneath its path.
binds_beyond(grants, hint) := {violation |
	some mount in input.mounts
	mount.type == "bind"
	covering := [grant | some grant in grants; _is_within(mount.source, grant.path)]
	violation := _bind_violation(mount, covering, replace(hint, "PATH", mount.source))
}

_drivers contains mount.driver if some mount in input.mounts

# This one also makes the volumes that the image declares, which no list shows.
_drivers contains input.body.HostConfig.VolumeDriver

_bind_violation(mount, covering, hint) := {
	"rule": "bind",
	"message": sprintf("the host path %q may not be bound (%s)", [mount.source, mount.field]),
	"hint": hint,
} if {
	count(covering) == 0
} else := {
	"rule": "bind",
	"message": sprintf("the host path %q may be bound read-only, and not relabelled", [mount.source]),
	"hint": "add :ro (for a volume: o=bind,ro), and leave out z and Z",
} if {
	every grant in covering {
		grant.read_only
	}
	_writes(mount)
}

_writes(mount) if not mount.read_only

_writes(mount) if {
	some option in mount.options
	option in {"z", "Z"}
}

_is_within(path, folder) if startswith(concat("", [path, "/"]), concat("", [trim_suffix(folder, "/"), "/"]))

_is_unsafe(_, option) if option in {"shared", "rshared", "remount", "move"}

_is_unsafe("tmpfs", option) if option in {"bind", "rbind"}
