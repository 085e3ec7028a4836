//go:build !linux

package seed

import "os"

// Other systems' attributes and ACLs mean nothing to Linux.
func readXattrs(*os.File) ([]xattr, error) { return nil, nil }
