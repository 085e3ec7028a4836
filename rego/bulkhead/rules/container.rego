# METADATA
# description: What no confined container may ask for when it is created.
package bulkhead.rules.container

_host := input.body.HostConfig

deny contains {
	"rule": "privileged",
	"message": "a privileged container has every capability and device",
	"hint": "drop --privileged (compose: privileged)",
} if {
	_host.Privileged
}

deny contains {
	"rule": "host-namespace",
	"message": sprintf("%s %q shares a namespace with the host", [field, mode]),
	"hint": "leave it unset, or share another container's with container:NAME",
} if {
	some field, private in _private_modes
	mode := _host[field]
	not mode in private
	not _joins_container(field)
	not _is_default(field)
}

deny contains {
	"rule": "system-paths",
	"message": sprintf("%s replaces the protection of /proc and /sys", [field]),
	"hint": "drop --security-opt systempaths=unconfined",
} if {
	some field in ["MaskedPaths", "ReadonlyPaths"]
	_host[field] != null
}

deny contains {
	"rule": "runtime",
	"message": "annotations go to the container runtime, which runs as root",
	"hint": "use labels instead",
} if {
	count(_host.Annotations) > 0
}

deny contains {
	"rule": "sysctl",
	"message": sprintf("the sysctl %q is not private to the container", [name]),
	"hint": "set only net.*, fs.mqueue.*, kernel.msg*, kernel.sem and kernel.shm*",
} if {
	some name, _ in _host.Sysctls
	not regex.match(`^(net\.[^/]+|fs\.mqueue\.\w+|kernel\.(msg\w+|sem|shm\w+|domainname))$`, name)
}

deny contains {
	"rule": "cgroup",
	"message": "Cgroup leaves the limits that the container would be under",
	"hint": "leave it unset",
} if {
	_host.Cgroup != ""
}

# METADATA
# description: The capabilities that Docker gives every container.
default_capabilities := {
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
	"NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

capabilities_beyond(harmless) := {violation |
	some name in _host.CapAdd
	not name in harmless
	violation := {
		"rule": "capability",
		"message": sprintf("the capability %s gives power over more than the container", [name]),
		"hint": sprintf("drop --cap-add %s (compose: cap_add)", [name]),
	}
}

security_options_beyond(harmless) := {violation |
	some option in _host.SecurityOpt
	not option in {"no-new-privileges", "no-new-privileges=true"}
	not option in harmless
	violation := {
		"rule": "security-option",
		"message": sprintf("the security option %.60q changes the container's confinement", [option]),
		"hint": sprintf("only %s may be set", [concat(" and ", {"no-new-privileges"} | harmless)]),
	}
}

runtime_beyond(known) := {violation |
	not _host.Runtime in known
	not input.at_default.runtime
	violation := {
		"rule": "runtime",
		"message": sprintf("the runtime %q would replace the one that the operator chose", [_host.Runtime]),
		"hint": "drop --runtime (compose: runtime)",
	}
}

_private_modes := {
	"CgroupnsMode": {"", "private"},
	"IpcMode": {"", "none", "private", "shareable"},
	"PidMode": {""},
	"UTSMode": {""},
	"UsernsMode": {""},
}

_is_default("CgroupnsMode") if input.at_default.cgroupns_mode

_joins_container(field) if {
	field in {"IpcMode", "PidMode"}
	startswith(_host[field], "container:")
}
