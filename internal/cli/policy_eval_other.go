//go:build !linux

package cli

import (
	"context"

	"bulkhead/internal/fault"
	"bulkhead/proxy/dryrun"
)

var errEvalNeedsLinux = fault.Errorf(fault.Unsupported, "control operations and egress can be evaluated only on Linux").Try("Use `bulkhead policy test` here")

func (evalOptions) evalControl(context.Context, []string) ([]dryrun.Verdict, error) {
	return nil, errEvalNeedsLinux
}

func (evalOptions) evalEgress(context.Context) ([]dryrun.Verdict, error) {
	return nil, errEvalNeedsLinux
}
