package body

// NetworkCreate is the body of the operation of that name.
type NetworkCreate struct {
	Name, Driver, Scope                       string
	Internal, Attachable, Ingress, ConfigOnly bool

	CheckDuplicate  bool
	EnableIPv4      *bool `since:"47"`
	EnableIPv6      *bool
	Options, Labels map[string]string
	IPAM            IPAM
	ConfigFrom      ConfigFrom
	Rest
}

// The objects inside a NetworkCreate.
type (
	IPAM struct {
		Driver  string
		Options map[string]string
		Config  []IPAMPool
		Rest
	}
	IPAMPool struct {
		Subnet, IPRange, Gateway string
		AuxiliaryAddresses       map[string]string
		Rest
	}
	ConfigFrom struct {
		Network string
		Rest
	}
)

// NetworkConnect is the body of the operation of that name.
type NetworkConnect struct {
	Container      string
	EndpointConfig Endpoint
	Rest
}

// NetworkDisconnect is the body of the operation of that name.
type NetworkDisconnect struct {
	Container string
	Force     bool
	Rest
}

// NetworkingConfig holds a new container's endpoints by network.
type NetworkingConfig struct {
	EndpointsConfig map[string]*Endpoint // no entry is nil once decoded
	Rest
}

// Endpoint is a container's place on a network.
type Endpoint struct {
	NetworkID      string // wins over the name under which the endpoint is given
	MacAddress     string
	Links, Aliases []string
	DriverOpts     map[string]string
	GwPriority     int64 `since:"48,drop"`
	IPAMConfig     EndpointAddresses
	Rest
}

// EndpointAddresses are the fixed addresses of an Endpoint.
type EndpointAddresses struct {
	IPv4Address, IPv6Address string
	LinkLocalIPs             []string
	Rest
}
