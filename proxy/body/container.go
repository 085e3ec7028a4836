package body

// ContainerCreate is the body of the operation of that name.
type ContainerCreate struct {
	Config
	HostConfig       *HostConfig // never nil once decoded
	NetworkingConfig NetworkingConfig
}

// Config is the part of a container's settings that an image can hold, and the body of ImageCommit.
type Config struct {
	Hostname, Domainname, User, Image, WorkingDir, StopSignal, MacAddress string

	AttachStdin, AttachStdout, AttachStderr, Tty, OpenStdin, StdinOnce bool
	ArgsEscaped, NetworkDisabled                                       bool

	Env, OnBuild []string
	Cmd, Shell   Strings
	Entrypoint   *Strings // null keeps the image's, and [] clears it
	ExposedPorts map[string]struct{}
	Volumes      map[string]struct{}
	Labels       map[string]string
	StopTimeout  *int64
	Healthcheck  Healthcheck
	Rest
}

// Healthcheck has its times in nanoseconds.
type Healthcheck struct {
	Test                                    []string
	Interval, Timeout, StartPeriod, Retries int64
	StartInterval                           int64 `since:"44,drop"`
	Rest
}

// HostConfig is the part of a container's settings that concerns the host.
type HostConfig struct {
	Resources
	NetworkMode, IpcMode, PidMode, UTSMode, UsernsMode string
	CgroupnsMode                                       string // read at any API version by a daemon that has it
	Cgroup, Runtime, Isolation                         string
	ContainerIDFile, VolumeDriver                      string

	Privileged, AutoRemove, PublishAllPorts, ReadonlyRootfs bool

	Binds, VolumesFrom, Links, GroupAdd, SecurityOpt []string
	CapAdd, CapDrop                                  Strings
	DNS                                              []string `json:"Dns"`
	DNSOptions                                       []string `json:"DnsOptions"`
	DNSSearch                                        []string `json:"DnsSearch"`
	ExtraHosts                                       []string
	MaskedPaths, ReadonlyPaths                       *[]string // any list, even [], replaces the defaults

	StorageOpt, Tmpfs, Sysctls map[string]string
	Annotations                map[string]string `since:"43"`
	OomScoreAdj, ShmSize       int64
	Umask                      *uint32 `since:"56"`
	ConsoleSize                []uint32
	Mounts                     []Mount
	PortBindings               map[string][]PortBinding
	LogConfig                  LogConfig
	RestartPolicy              RestartPolicy
	Rest
}

// ContainerUpdate is the body of the operation of that name.
type ContainerUpdate struct {
	Resources
	RestartPolicy RestartPolicy
	Rest
}

// Resources are the settings that both create and update take.
type Resources struct {
	Memory, MemoryReservation, MemorySwap, KernelMemory, KernelMemoryTCP int64
	NanoCpus, IOMaximumIOps, IOMaximumBandwidth, BlkioWeight             int64

	CPUShares          int64 `json:"CpuShares"`
	CPUPeriod          int64 `json:"CpuPeriod"`
	CPUQuota           int64 `json:"CpuQuota"`
	CPURealtimePeriod  int64 `json:"CpuRealtimePeriod"`
	CPURealtimeRuntime int64 `json:"CpuRealtimeRuntime"`
	CPUCount           int64 `json:"CpuCount"`
	CPUPercent         int64 `json:"CpuPercent"`

	CgroupParent, CpusetCpus, CpusetMems string
	MemorySwappiness, PidsLimit          *int64
	OomKillDisable, Init                 *bool
	Ulimits                              []Ulimit

	Devices                                   []Device
	DeviceCgroupRules                         []string
	DeviceRequests                            []DeviceRequest
	BlkioWeightDevice                         []DeviceWeight
	BlkioDeviceReadBps, BlkioDeviceWriteBps   []DeviceRate
	BlkioDeviceReadIOps, BlkioDeviceWriteIOps []DeviceRate
}

// The small objects inside a HostConfig.
type (
	Ulimit struct {
		Name       string
		Soft, Hard int64
		Rest
	}
	Device struct {
		PathOnHost, PathInContainer, CgroupPermissions string
		Rest
	}
	DeviceRequest struct {
		Driver       string
		Count        int64
		DeviceIDs    []string
		Capabilities [][]string
		Options      map[string]string
		Rest
	}
	DeviceWeight struct {
		Path   string
		Weight uint16
		Rest
	}
	DeviceRate struct {
		Path string
		Rate uint64
		Rest
	}
	PortBinding struct {
		HostIP   string `json:"HostIp"`
		HostPort string
		Rest
	}
	LogConfig struct {
		Type   string
		Config map[string]string
		Rest
	}
	RestartPolicy struct {
		Name              string
		MaximumRetryCount int64
		Rest
	}
)

// ContainerExec is the body of the operation of that name.
type ContainerExec struct {
	AttachStdin, AttachStdout, AttachStderr, Tty, Privileged bool

	User, WorkingDir, DetachKeys string
	Env                          []string
	Cmd                          Strings
	ConsoleSize                  []uint32 `since:"42,drop"`
	Rest
}

// ExecStart is the body of the operation of that name.
type ExecStart struct {
	Detach, Tty bool
	ConsoleSize []uint32 `since:"42,drop"`
	Rest
}
