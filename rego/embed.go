// Package rego holds the policy presets and the schemas of their inputs.
//
// The presets of bulkhead.docker are the packages bulkhead.presets.NAME, built from the
// rule groups in bulkhead.rules. The preset of bulkhead.repo is the folder repo.
package rego

import "embed"

// Files is this folder, with the tests.
//
//go:embed bulkhead docker repo
var Files embed.FS
