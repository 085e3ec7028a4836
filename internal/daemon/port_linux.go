package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"bulkhead/forkctl"
	"bulkhead/forkctl/running"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
)

// usePort is the operation of connecting to a fork's port on the host's loopback.
const usePort = "repo.port"

// AdmitToPort lets in those who may enter the fork. Root and its creator are spared the search for their process.
func (d *daemon) AdmitToPort(repo *forkctl.Repo, protocol string, client, host netip.AddrPort) bool {
	socket, err := caller.SocketAt(protocol, client, host)
	if err == nil && (socket.UID == 0 || socket.UID == repo.Record().CreatedBy) {
		return true
	}
	var identity caller.Identity
	if err == nil {
		identity, err = d.identifyWith(socket.Identify)
	}
	if err != nil {
		if !errors.Is(err, caller.ErrGone) {
			slog.Error("a connection to a fork's port is refused", "repo", repo.Name(), "error", err)
		}
		return false
	}
	input := repoInput{Operation: usePort, Caller: identity, Repo: factsOf(repo), Params: api.None{}}
	event := audit.Event{Caller: audit.CallerOf(proxyCaller(identity, running.ViaSocket)), Repo: input.Repo.Name, Operation: usePort, Target: host.String()}
	_, refused := d.authorize(context.Background(), input, event, api.Reads)
	return refused == nil
}
