package cgroup

import "path/filepath"

// The units in packaging/systemd.
const (
	daemonUnit = "bulkhead.service"
	cellsUnit  = "bulkhead-cells.service"
)

// ForCells returns the cgroup beneath which cells go. That is Branch, unless this process is the
// packaged service: systemd before 254 cannot start a unit again while its cgroup has busy children,
// so a second unit in the same slice holds them.
func ForCells() (Group, error) {
	own, err := Own()
	if err != nil {
		return nil, err
	}
	for i, d := range own {
		if slice, unit := filepath.Split(d.Path); unit == daemonUnit {
			own[i].Path = filepath.Join(slice, cellsUnit)
		}
	}
	return branch(own)
}
