// Package rego holds the policy presets and the schemas of their inputs.
//
// The presets of bulkhead.docker are the packages bulkhead.presets.NAME, built from the
// rule groups in bulkhead.rules. Those of bulkhead.repo and bulkhead.egress are the folders repo and egress.
package rego

import "embed"

// Files is this folder, with the tests.
//
//go:embed bulkhead docker egress repo
var Files embed.FS
