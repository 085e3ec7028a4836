// Package doctor checks that a host has what Bulkhead needs.
package doctor

// Check is one thing that a host needs.
type Check struct {
	Name string `json:"name"`
	// Problem is empty if the host has it.
	Problem string `json:"problem,omitempty"`
	// Fix is the command that supplies it.
	Fix string `json:"fix,omitempty"`
	// Without says what still works if it is missing; it is empty if nothing does.
	Without string `json:"without,omitempty"`
}
