package api

import "bulkhead/internal/fault"

// Envelope is what every command prints with `-o json`, and every MCP tool returns.
type Envelope[Data any] struct {
	Success  bool           `json:"success"`
	Command  string         `json:"command"`
	Data     Data           `json:"data"`
	Errors   []*fault.Error `json:"errors"`
	Warnings []string       `json:"warnings"`
}
