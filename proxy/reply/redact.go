package reply

import "strings"

const hidden = "<redacted>"

var (
	hideValues = Member("*", Set(hidden))
	hideEnv    = Member("Env", Each(Text(func(variable string) string {
		name, _, _ := strings.Cut(variable, "=")
		return name + "=" + hidden
	})))
	// The log options and a volume's options can hold a token or a share's password.
	hideVolume = Member("Options", hideValues)
	hideMounts = Each(Member("VolumeOptions", Member("DriverConfig", hideVolume)))
)

// Redactions hide environment values and the other places for credentials, by operation.
var Redactions = map[string]Edit{
	"ContainerInspect": Members{
		"Config":     hideEnv,
		"HostConfig": Members{"LogConfig": Member("Config", hideValues), "Mounts": hideMounts},
	},
	// The last step of a build, which may be an ENV, is in ContainerConfig's command.
	"ImageInspect":  Members{"Config": hideEnv, "ContainerConfig": Chain(hideEnv, Member("Cmd", Set(nil)))},
	"ImageHistory":  Each(Member("CreatedBy", Set(hidden))),
	"VolumeInspect": hideVolume,
	"VolumeList":    Member("Volumes", Each(hideVolume)),
	"SystemDataUsage": Members{
		"Volumes":         Each(hideVolume),
		"VolumeUsage":     Member("Items", Each(hideVolume)),
		"BuildCache":      Each(Member("Description", Set(hidden))),
		"BuildCacheUsage": Member("Items", Each(Member("Description", Set(hidden)))),
	},
}
