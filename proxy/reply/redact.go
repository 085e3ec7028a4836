package reply

import (
	"net/http"
	"strings"
)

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

// Redact applies the redactions that a policy has named to the reply to an operation.
func Redact(response *http.Response, operation string, names []string) error {
	for _, name := range names {
		switch edit := redactions[name][operation]; {
		case edit == nil:
		case operation == "SystemEvents":
			ApplyToStream(response, edit)
		default:
			if err := Apply(response, edit); err != nil {
				return err
			}
		}
	}
	return nil
}

var redactions = map[string]map[string]Edit{"env": envRedactions, "commands": commandRedactions}

// envRedactions hide environment values and the other settings that hold credentials.
var envRedactions = map[string]Edit{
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
