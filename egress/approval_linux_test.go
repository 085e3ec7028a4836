package egress

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/api"
	"bulkhead/internal/approval"
	"bulkhead/internal/audit"
	"bulkhead/policy"
)

var admin = approval.Viewer{Caller: audit.Caller{UID: 5001}, Admin: true}

// withApprovals gives the gateway a store, and returns it with a function that grants the one pending request.
func (r *rig) withApprovals() (store *approval.Store, grant func() api.ApprovalID) {
	store, err := approval.Open(approval.Config{Dir: r.TempDir(), Record: func(audit.Event) error { return nil }})
	require.NoError(r, err)
	defer r.lock()() // The gateway takes it before each decision.
	r.host.Approve = func(_ Repo, to Rule, decision policy.Decision, detail []byte) policy.Decision {
		return store.Check(audit.Event{Target: to.String()}, detail, decision)
	}
	return store, func() api.ApprovalID {
		pending, err := store.List(r.Context(), admin, api.ApprovalListParams{})
		require.NoError(r, err)
		require.Len(r, pending, 1)
		id := api.ApprovalID{ID: pending[0].ID}
		_, err = store.Grant(r.Context(), admin, api.ApprovalGrantParams{ApprovalID: id})
		require.NoError(r, err)
		return id
	}
}

func TestAnApprovedConnectionPassesOnceAndIsCut(t *testing.T) {
	r := newRig(t, "echo.example.com:7", `ask contains "ask first"`)
	store, grant := r.withApprovals()
	r.serveTCP(7, func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })
	echoes := func(conn net.Conn) bool {
		_, _ = conn.Write([]byte("\x00ping"))
		_, err := io.ReadFull(conn, make([]byte, 5))
		return err == nil
	}
	require.True(t, r.judgeName("echo.example.com").Allowed)
	require.False(t, echoes(r.connect("echo.example.com:7")))
	id := grant()
	approved := r.connect("echo.example.com:7")
	require.True(t, echoes(approved))
	require.False(t, echoes(r.connect("echo.example.com:7")))
	r.Review()
	require.True(t, echoes(approved))

	_, err := store.Revoke(t.Context(), admin, id)
	require.NoError(t, err)
	r.awaitRow(func(row Count) bool { return row.Rule == policy.RuleApprovalEnded })
	_, err = approved.Read(make([]byte, 1))
	require.ErrorContains(t, err, "reset")
}

func TestAnApprovedRequestIsThatVeryOne(t *testing.T) {
	t.Run("a rule reads the body", func(t *testing.T) { approveRefund(t, `ask contains "large" if input.body.amount > 100`) })
	t.Run("none does", func(t *testing.T) { approveRefund(t, `ask contains "any" if input.path == "/refunds"`) })
}

func approveRefund(t *testing.T, rule string) {
	r := newRigWithKey(t, rule)
	_, grant := r.withApprovals()
	r.serveHTTPS(r.servers, func(http.ResponseWriter, *http.Request) {})
	refund := func(amount string) (int, string) {
		return r.fetch(http.MethodPost, "https://api.example.com/refunds", strings.NewReader(`{"amount":`+amount+`}`), "Content-Type", "application/json")
	}
	_, text := refund("500")
	require.Contains(t, text, "bulkhead approval grant ")
	grant()
	for _, step := range []struct {
		amount string
		status int
	}{{"501", http.StatusForbidden}, {"500", http.StatusOK}, {"500", http.StatusForbidden}} {
		status, _ := refund(step.amount)
		require.Equal(t, step.status, status, step.amount)
	}
}
