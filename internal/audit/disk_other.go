//go:build !linux

package audit

// Logs are only read here.
func diskNearlyFull(string, uint64) bool { return false }
