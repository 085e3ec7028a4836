package caller

import "slices"

// IsAdmin reports whether the caller is root or in AdminGroup, and no agent. Rights are up to policy, not to this.
func (id Identity) IsAdmin() bool {
	return !id.Agent && (id.UID == 0 || slices.Contains(id.Groups, AdminGroup))
}
