package standalone

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
)

const tecnativa = "tecnativa"

var tecnativaVariables = strings.Fields(`POST EVENTS PING VERSION AUTH BUILD COMMIT CONFIGS CONTAINERS DISTRIBUTION EXEC GRPC
	IMAGES INFO NETWORKS NODES PLUGINS SECRETS SERVICES SESSION SWARM SYSTEM TASKS VOLUMES
	ALLOW_START ALLOW_STOP ALLOW_RESTARTS ALLOW_PAUSE ALLOW_UNPAUSE`)

// widerThanTheyLook lists settings, all of which must be on, with what they open and the preset that does not.
var widerThanTheyLook = []struct{ variables, opens, preset string }{
	{"CONTAINERS", "every container's files, logs and environment", "read-only"},
	{"IMAGES", "the whole content of every image", "read-only"},
	{"SWARM", "the tokens to join the swarm, and its unlock key", "read-only"},
	{"SERVICES", "every service's environment and logs", "read-only"},
	{"TASKS", "every task's environment and logs", "read-only"},
	{"CONFIGS", "the content of every config", "read-only"},
	{"CONTAINERS POST", "root on the host, through a privileged container", "tenant"},
	{"SERVICES POST", "root on the host, through a service's mounts", "tenant"},
	{"PLUGINS POST", "root on the host, through a plugin", "tenant"},
	{"BUILD POST", "running code on the host's network, through a build", "tenant"},
}

// ReplaceTecnativa sets what the image of Tecnativa's docker-socket-proxy takes from its environment.
func (o *Options) ReplaceTecnativa(level *slog.LevelVar) error {
	o.Defaults.Preset, o.Defaults.InsecureTCP = tecnativa, true
	o.Upstream = "unix://" + cmp.Or(os.Getenv("SOCKET_PATH"), "/var/run/docker.sock")
	if len(o.Listen) == 0 {
		o.Listen = []string{"tcp://:2375"}
		if slices.Contains([]string{"1", "true", "yes"}, strings.ToLower(os.Getenv("DISABLE_IPV6"))) {
			o.Listen = []string{"tcp://0.0.0.0:2375"}
		}
	}
	switch name := os.Getenv("LOG_LEVEL"); name {
	case "", "info", "debug":
	case "notice", "warning":
		level.Set(slog.LevelWarn)
	case "err", "crit", "alert", "emerg":
		level.Set(slog.LevelError)
	default:
		return fmt.Errorf("LOG_LEVEL=%q is none of debug, info, notice, warning, err, crit, alert and emerg", name)
	}
	return nil
}

// tecnativaData reads the switches as HAProxy does: only a number other than 0 is on.
func tecnativaData(log *slog.Logger) map[string]any {
	switches := map[string]any{}
	for _, name := range tecnativaVariables {
		if value, isSet := os.LookupEnv(name); isSet {
			number, err := strconv.ParseInt(value, 10, 64)
			if switches[name] = err == nil && number != 0; err != nil {
				log.Warn("this is off, as in Tecnativa's proxy; write 1 or 0", "variable", name, "value", value)
			}
		}
	}
	for _, wide := range widerThanTheyLook {
		names := strings.Fields(wide.variables)
		if !slices.ContainsFunc(names, func(name string) bool { return switches[name] != true }) {
			log.Warn(strings.Join(names, "=1 with ")+"=1 gives every client "+wide.opens, "safer_preset", wide.preset)
		}
	}
	return map[string]any{tecnativa: switches}
}
