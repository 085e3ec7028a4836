//go:build !linux

package cli

import (
	"context"

	"bulkhead/internal/api"
	"bulkhead/proxy/dryrun"
)

var errEvalNeedsLinux = api.Errorf(api.CodeUnsupported, "control operations and egress can be evaluated only on Linux").Try("Use `bulkhead policy test` here")

func (evalOptions) evalControl(context.Context, []string) ([]dryrun.Verdict, error) {
	return nil, errEvalNeedsLinux
}

func (evalOptions) evalEgress(context.Context) ([]dryrun.Verdict, error) {
	return nil, errEvalNeedsLinux
}
