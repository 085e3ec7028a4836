//go:build !linux

package cli

import (
	"context"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

func (*exporting) receive(context.Context, api.ExportParams, api.Export) error {
	return fault.Errorf(fault.Unsupported, "an export keeps Linux's owners and modes, and so is written only there").Try("Run it on the host, or copy the files with `bulkhead repo sync --pull`")
}
