//go:build !linux

package cli

import (
	"context"

	"bulkhead/internal/api"
)

func (*exporting) receive(context.Context, api.ExportParams, api.Export) error {
	return api.Errorf(api.CodeUnsupported, "an export keeps Linux's owners and modes, and so is written only there").Try("Run it on the host, or copy the files with `bulkhead repo sync --pull`")
}
