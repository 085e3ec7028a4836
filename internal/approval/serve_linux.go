package approval

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
	"bulkhead/internal/share"
)

// maxCallsEach bounds one user's commands at a stand-alone proxy, so that nobody's waiting keeps a person from answering.
const maxCallsEach = 32

type command func(context.Context, Viewer, json.RawMessage) (any, error)

func commandOf[Params, Result any](run func(context.Context, Viewer, Params) (Result, error)) command {
	return func(ctx context.Context, v Viewer, raw json.RawMessage) (any, error) {
		var params Params
		if err := json.Unmarshal(raw, &params); err != nil {
			return nil, err
		}
		return run(ctx, v, params)
	}
}

// Serve answers the approval commands for a stand-alone proxy, until the listener is closed.
// The proxy's own user is an administrator there.
func (s *Store) Serve(ctx context.Context, listener net.Listener, signs caller.Signs) {
	commands := map[string]command{
		api.ApprovalList.Name: commandOf(s.List), api.ApprovalShow.Name: commandOf(s.Show), api.ApprovalWait.Name: commandOf(s.Wait),
		api.ApprovalGrant.Name: commandOf(s.Grant), api.ApprovalRefuse.Name: commandOf(s.Refuse), api.ApprovalRevoke.Name: commandOf(s.Revoke),
	}
	var calls sync.Map // from a uid to an *atomic.Int32
	for conn := range share.Connections(listener.Accept) {
		go func() {
			defer conn.Close()
			id, err := caller.Identify(conn, signs)
			counter, _ := calls.LoadOrStore(id.UID, new(atomic.Int32))
			open := counter.(*atomic.Int32)
			defer open.Add(-1)
			if open.Add(1) > maxCallsEach || err != nil {
				return
			}
			// A proxy without root can read only part of a caller's ancestry. The client's claim adds the rest.
			id.Agent, id.AgentBy = false, ""
			id = id.Narrowed(signs.OfPeer(conn))
			// An error here is a client that never made a call.
			_ = api.Serve(ctx, conn, signs, func(ctx context.Context, call *api.Call) (any, *fault.Error) {
				run, known := commands[call.Operation]
				if !known {
					return nil, fault.Errorf(fault.Unsupported, "a stand-alone proxy serves only the approval commands")
				}
				for _, claim := range call.Claims {
					id = id.Narrowed(claim)
				}
				who := audit.Caller{UID: id.UID, GID: id.GID, PID: id.PID, Agent: id.Agent || call.Agent, Via: audit.ViaControl}
				result, err := run(ctx, Viewer{Caller: who, Admin: id.IsAdmin() || int(id.UID) == os.Geteuid()}, call.Params)
				if err != nil {
					return nil, fault.Explain(err, "")
				}
				return result, nil
			})
		}()
	}
}
