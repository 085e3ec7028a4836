package body

// VolumeCreate is the body of the operation of that name.
type VolumeCreate struct {
	Name, Driver       string
	DriverOpts, Labels map[string]string
	Rest
}

// Mount is an entry of HostConfig.Mounts.
type Mount struct {
	Type, Source, Target, Consistency string

	ReadOnly      bool
	BindOptions   BindOptions
	VolumeOptions VolumeOptions
	TmpfsOptions  TmpfsOptions
	ImageOptions  ImageOptions `since:"48"`
	Rest
}

// The options of each type of Mount.
type (
	BindOptions struct {
		Propagation            string
		NonRecursive           bool
		CreateMountpoint       bool `since:"42,drop"`
		ReadOnlyNonRecursive   bool `since:"44,drop"`
		ReadOnlyForceRecursive bool `since:"44"`
		Rest
	}
	VolumeOptions struct {
		NoCopy       bool
		Labels       map[string]string
		DriverConfig DriverConfig
		Subpath      string `since:"45"`
		Rest
	}
	DriverConfig struct {
		Name    string
		Options map[string]string
		Rest
	}
	TmpfsOptions struct {
		SizeBytes int64
		Mode      uint32
		Options   [][]string `since:"46"`
		Rest
	}
	ImageOptions struct {
		Subpath string
		Rest
	}
)
