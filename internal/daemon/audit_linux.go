package daemon

import (
	"context"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
)

func (d *daemon) auditLog(ctx context.Context, r *request, p api.AuditParams) (api.None, error) {
	err := audit.Show(ctx, d.audit.Path(), p, r.Stdout)
	if err == nil {
		err = context.Cause(ctx) // A follower is told that the daemon has gone.
	}
	return api.None{}, err
}

func (d *daemon) auditVerify(ctx context.Context, _ *request, p api.VerifyParams) (api.Verified, error) {
	p.Head = append(p.Head, d.audit.Head().String()) // The one on disk may be a second behind, or forged.
	return audit.Check(ctx, d.audit.Path(), p)
}
