package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/policy"
)

// request is a call that policy has allowed.
type request struct {
	*api.Call
	caller caller.Identity
	job    *forkctl.Job
	repos  *forkctl.Manager
	// repo is the very one that was judged, if the operation has a subject.
	repo *forkctl.Repo
	// session is likewise that of a SessionSubject.
	session *session
	// approvals are the grants that let the call through.
	approvals []policy.Approval
	// mayUseDocker says whether the caller could reach a repo's Docker.
	mayUseDocker func(context.Context, *forkctl.Repo) bool
}

type handler struct {
	api.Info
	decode func(json.RawMessage) (any, error)
	run    func(context.Context, *request, any) (any, error)
}

func (d *daemon) declareHandlers() map[string]handler {
	handlers := map[string]handler{}
	for _, h := range []handler{
		handle(api.RepoCreate, d.create),
		handle(api.RepoUp, up),
		handle(api.RepoDown, down),
		handle(api.RepoFork, d.fork),
		handle(api.RepoList, d.list),
		handle(api.RepoStatus, status),
		handle(api.RepoEnv, env),
		handle(api.RepoShare, shareRepo),
		handle(api.RepoGrant, grant),
		handle(api.SecretSet, setSecret),
		handle(api.SecretGet, getSecret),
		handle(api.SecretList, listSecrets),
		handle(api.SecretUnset, unsetSecret),
		handle(api.SecretLift, liftSecrets),
		handle(api.SecretScan, scanSecrets),
		handle(api.SecretAccept, acceptFindings),
		handle(api.SecretMask, maskFiles),
		handle(api.RepoDelete, remove),
		handle(api.RepoCheckpoint, takeCheckpoint),
		handle(api.RepoCheckpoints, checkpoints),
		handle(api.RepoForget, forget),
		handle(api.RepoReset, reset),
		handle(api.RepoUndelete, undelete),
		handle(api.RepoPurge, purge),
		handle(api.RepoRenew, renew),
		handle(api.RepoResize, resize),
		handle(api.RepoBackup, backUp),
		handle(api.BackupList, listBackups),
		handle(api.BackupVerify, verifyBackup),
		handle(api.RepoRestore, restore),
		handle(api.MirrorCreate, d.createMirror),
		handle(api.MirrorPlan, planMirror),
		handle(api.MirrorRefresh, refreshMirror),
		handle(api.RepoClose, closeGrand),
		handle(api.EgressAllow, d.allowEgress),
		handle(api.EgressDeny, d.denyEgress),
		handle(api.EgressLimit, d.limitEgress),
		handle(api.EgressLog, egressLog),
		handle(api.RepoDiff, diff),
		handle(api.RepoReport, d.report),
		handle(api.RepoFetch, fetch),
		handle(api.RepoPreview, d.preview),
		handle(api.RepoApply, d.apply),
		handle(api.RepoSync, prepareSync),
		handle(api.RepoExport, export),
		handle(api.RepoDocker, forwardDocker),
		handle(api.RepoTunnel, tunnel),
		handle(api.TermConnect, d.connect),
		handle(api.TermList, d.listSessions),
		handle(api.TermAttach, attach),
		handle(api.TermEnd, endSession),
		handle(api.RepoKeyExport, exportKey),
		handle(api.HostKeyStatus, hostKey),
		handle(api.HostKeySet, setHostKey),
		handle(api.HostKeyExport, exportRecoveryKey),
		handle(api.Unlock, unlock),
		handle(api.AgentRun, d.runAgent),
		handle(api.AgentInstall, d.installPrograms),
		handle(api.PolicyStatus, d.policyStatus),
		handle(api.ApprovalList, asViewer(d.approvals.List)),
		handle(api.ApprovalShow, asViewer(d.approvals.Show)),
		handle(api.ApprovalGrant, asViewer(d.approvals.Grant)),
		handle(api.ApprovalRefuse, asViewer(d.approvals.Refuse)),
		handle(api.ApprovalRevoke, asViewer(d.approvals.Revoke)),
		handle(api.ApprovalWait, asViewer(d.approvals.Wait)),
		handle(api.Freeze, d.freeze),
		handle(api.Thaw, d.thaw),
		handle(api.AuditLog, d.auditLog),
		handle(api.AuditVerify, d.auditVerify),
		handle(api.Shutdown, d.shutdown),
	} {
		handlers[h.Name] = h
	}
	return handlers
}

func handle[Params, Result any](op api.Operation[Params, Result], run func(context.Context, *request, Params) (Result, error)) handler {
	return handler{
		Info: op.Info,
		decode: func(raw json.RawMessage) (any, error) {
			var params Params
			decoder := json.NewDecoder(bytes.NewReader(raw))
			decoder.DisallowUnknownFields()
			err := decoder.Decode(&params)
			return params, err
		},
		run: func(ctx context.Context, r *request, params any) (any, error) { return run(ctx, r, params.(Params)) },
	}
}

// dispatch is the only way to a handler: every call is judged here first.
func (d *daemon) dispatch(ctx context.Context, identity caller.Identity, call *api.Call) (any, *fault.Error) {
	h, known := d.handlers[call.Operation]
	if !known {
		return nil, outdated("the operation %q", call.Operation)
	}
	params, err := h.decode(call.Params)
	if err != nil {
		return nil, outdated("these parameters (%v)", err)
	}
	identity, params = narrow(identity, call, params)
	r := &request{Call: call, repos: d.repos, caller: identity, job: &forkctl.Job{
		Caller: proxyCaller(identity, viaControl), Key: identity.Key, Progress: call.Progress, Warn: call.Warn, Output: call.Stderr,
	}}
	r.mayUseDocker = func(ctx context.Context, repo *forkctl.Repo) bool { return d.mayUseDocker(ctx, identity, repo) }
	event := audit.Event{Caller: audit.CallerOf(r.job.Caller), Operation: h.Name}
	var missing error
	if subject, ok := params.(api.Subject); ok {
		event.Repo = subject.SubjectName()
		r.repo, missing = d.repos.Find(event.Repo)
	}
	if subject, ok := params.(api.OptionalSubject); ok {
		event.Repo = subject.OptionalName()
		r.repo, _ = d.repos.Find(event.Repo) // It is nil if there is none.
	}
	if subject, ok := params.(api.DeletedSubject); ok {
		event.Repo = subject.DeletedName()
		r.repo, missing = d.repos.FindInTrash(event.Repo)
	}
	if subject, ok := params.(api.SessionSubject); ok {
		if r.session, missing = d.sessions.find(subject.SessionID()); missing == nil {
			r.repo, event.Repo = r.session.repo, r.session.repo.Name()
		}
	}
	if described, ok := params.(api.Described); ok {
		event.Target = described.AuditTarget()
	}
	if event.Repo == "" {
		event.Repo = event.Target
	}

	input := repoInput{Operation: h.Name, Caller: identity, Repo: factsOf(r.repo), Session: r.session.facts(), Params: params}
	input.Egress = d.egressFactsOf(h.Name, r.repo, params)
	if apply, ok := params.(api.ApplyParams); ok && !apply.Rehearse && r.repo != nil {
		if parent, err := r.repo.Parent(); err == nil { // Without one, the apply fails.
			input.Repo.SetuidGrants = factsOf(parent).SetuidGrants
		}
	}
	allowed, refused := d.authorize(ctx, input, event, h.Effect)
	if refused != nil {
		return nil, refused
	}
	event, r.approvals = allowed.event, allowed.approvals
	ctx, done := d.whileAllowed(ctx, allowed)
	defer done()
	ctx, unwatch := d.untilFrozen(ctx, allowed)
	defer unwatch()
	var result any
	if err = cmp.Or(missing, noteVisitor(r.repo, identity, h.Info)); err == nil {
		began := time.Now()
		result, err = h.run(ctx, r, params)
		d.metrics.finished(h.Info, event.Repo, identity, time.Since(began), err)
	}
	if err == nil {
		return result, nil
	}
	if ctx.Err() != nil {
		err = errors.Join(context.Cause(ctx), err)
	}
	failure := explain(err, event.Repo)
	d.announceFailure(h.Name, r.repo, failure)
	if h.Effect != api.Reads {
		event.Verdict, event.Error = audit.Failed, string(failure.Code)
		d.note(event)
	}
	return nil, failure
}

func outdated(format string, args ...any) *fault.Error {
	return fault.Errorf(fault.Unsupported, "the daemon does not know "+format, args...).
		Try("If Bulkhead was upgraded, restart the daemon, which stops no container", "systemctl", "restart", "bulkhead")
}
