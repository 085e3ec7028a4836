package body

import (
	"regexp"
	"strings"

	"bulkhead/proxy/refusal"
)

var capabilityName = regexp.MustCompile(`^[A-Z_]+$`)

// normalize leaves one spelling for each meaning, so that a rule needs to match only that one.
func (c *ContainerCreate) normalize() error {
	if c.HostConfig == nil {
		// Without it, Docker 20.10 would look for the host's settings at the top level.
		c.HostConfig = &HostConfig{}
	}
	c.HostConfig.MaskedPaths = maskedPaths.unlessDefault(c.HostConfig.MaskedPaths)
	c.HostConfig.ReadonlyPaths = readonlyPaths.unlessDefault(c.HostConfig.ReadonlyPaths)
	for network, endpoint := range c.NetworkingConfig.EndpointsConfig {
		if endpoint == nil {
			c.NetworkingConfig.EndpointsConfig[network] = &Endpoint{}
		}
	}
	for _, capabilities := range []Strings{c.HostConfig.CapAdd, c.HostConfig.CapDrop} {
		for i, given := range capabilities {
			name := strings.TrimPrefix(strings.ToUpper(given), "CAP_")
			if !capabilityName.MatchString(name) || strings.HasPrefix(name, "CAP_") {
				return refusal.Malformed("%.100q is not the name of a capability", given)
			}
			capabilities[i] = name
		}
	}
	for i, option := range c.HostConfig.SecurityOpt {
		if !strings.Contains(option, "=") {
			c.HostConfig.SecurityOpt[i] = strings.Replace(option, ":", "=", 1)
		}
	}
	return nil
}
