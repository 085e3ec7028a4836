package stack

import (
	"strings"

	"github.com/moby/moby/api/types/container"
)

// Health sums up the containers of a repo. The zero value is not known.
type Health string

// The states of health.
const (
	Healthy Health = "healthy"
	// Idle has no running container.
	Idle Health = "idle"
	// Degraded has a container that is unhealthy or restarting, or a compose service that has failed.
	Degraded Health = "degraded"
)

// HealthOf leaves out containers that were run by hand and have ended, which may well have failed on purpose.
func HealthOf(containers []container.Summary) Health {
	health := Idle
	for _, c := range containers {
		isService := c.Labels[serviceLabel] != "" && c.Labels[oneOffLabel] != "True"
		failed := isService && c.State == container.StateExited && !IsAtRest(c)
		if failed || c.State == container.StateRestarting || strings.HasSuffix(c.Status, "(unhealthy)") {
			return Degraded
		}
		if c.State == container.StateRunning || c.State == container.StatePaused {
			health = Healthy
		}
	}
	return health
}

// IsAtRest reports whether a container has never run, or has ended with success.
func IsAtRest(c container.Summary) bool {
	return c.State == container.StateCreated || strings.HasPrefix(c.Status, "Exited (0)")
}
