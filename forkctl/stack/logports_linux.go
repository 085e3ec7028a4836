package stack

import (
	"cmp"
	"context"
	"sync"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"bulkhead/isolate/dockerconf"
)

// LogPorts finds the ports on localhost to which containers' log drivers send. It inspects each container once.
type LogPorts struct {
	mu    sync.Mutex
	known map[string]uint16 // by id; 0 for none
}

// Apply passes use the ports of all containers, whether or not they run. Calls take turns, so an older list never follows a newer.
func (l *LogPorts) Apply(ctx context.Context, s *Stack, use func(ports []uint16) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	containers, err := s.List(ctx, true)
	if err != nil {
		return err
	}
	var ports []uint16
	current := map[string]uint16{}
	for _, c := range containers {
		port, seen := l.known[c.ID]
		if !seen {
			found, err := s.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
			if err != nil && !cerrdefs.IsNotFound(err) {
				return err
			} else if host := found.Container.HostConfig; host != nil {
				port = logPort(host.LogConfig)
			}
		}
		if current[c.ID] = port; port != 0 {
			ports = append(ports, port)
		}
	}
	l.known = current
	return use(ports)
}

func logPort(log container.LogConfig) (port uint16) {
	switch address := log.Config[log.Type+"-address"]; log.Type {
	case "fluentd":
		port, _ = dockerconf.LoopbackPort(cmp.Or(address, "localhost"), 24224)
	case "syslog":
		port, _ = dockerconf.LoopbackPort(address, 514)
	case "gelf":
		port, _ = dockerconf.LoopbackPort(address, 0)
	}
	return port
}
