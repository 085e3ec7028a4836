package forkctl

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"bulkhead/secretsfs"
	"bulkhead/secretsfs/detect"
)

// The statuses of a finding.
const (
	FindingOpen     = "open"
	FindingMasked   = "masked"
	FindingAccepted = "accepted"
)

// Finding is a likely credential that forks would get. It is in a File of the working folder, or in a Container's settings.
type Finding struct {
	// ID depends on the place alone, and so may be shown.
	ID, Rule, Status string
	File, Container  string
	Line             int
	Name             string
	// fingerprint covers the value, so that accepting one does not accept the next. It is only ever stored sealed.
	fingerprint string
}

func hashOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

func newFinding(file, container string, hit detect.Hit) Finding {
	return Finding{
		ID: hashOf(file, container, hit.Rule, hit.Name, fmt.Sprint(hit.Line))[:8], Rule: hit.Rule, Status: FindingOpen,
		File: file, Container: container, Line: hit.Line, Name: hit.Name,
		fingerprint: hashOf(file, hit.Name, hit.Value), // It outlasts a move to another line, and a new container.
	}
}

// Accept lets forks have these findings of a Scan, for as long as their values stay the same.
func (r *Repo) Accept(ctx context.Context, job *Job, findings []Finding, noOthers bool) error {
	return r.ChangeSecretSettings(ctx, job, func(state *secretsfs.State) error {
		if noOthers {
			state.Accepted = nil
		}
		for _, finding := range findings {
			state.Accepted = append(state.Accepted, finding.fingerprint)
		}
		slices.Sort(state.Accepted)
		state.Accepted = slices.Compact(state.Accepted)
		return nil
	})
}
