package buildkit

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	control "github.com/moby/buildkit/api/services/control"
	"github.com/moby/buildkit/session/auth"
	"github.com/moby/buildkit/session/grpchijack"
	"github.com/moby/buildkit/sourcepolicy/policysession"
	"github.com/moby/moby/api/types/registry"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"bulkhead/proxy/refusal"
)

const (
	sessionIDHeader      = "X-Docker-Expose-Session-Uuid"
	sessionKeyHeader     = "X-Docker-Expose-Session-Sharedkey"
	sessionMethodsHeader = "X-Docker-Expose-Session-Grpc-Method"

	// A context arrives in messages of 32 KiB. These keep the transfer from waiting on each.
	sessionWindow = 1 << 20
	sessionBuffer = 256 << 10

	healthCheck = "/grpc.health.v1.Health/Check"

	loginTimeout = time.Minute // A credential helper may ask its user.
)

// sessionMethods are what the daemon may ask of a client. Only the reply to the last is judged:
// no other names a source, a step or an exporter.
var sessionMethods = []string{
	healthCheck,
	"/moby.filesync.v1.FileSync/DiffCopy", "/moby.filesync.v1.FileSync/TarStream", "/moby.filesync.v1.FileSend/DiffCopy",
	"/moby.filesync.v1.Auth/Credentials", "/moby.filesync.v1.Auth/FetchToken",
	"/moby.filesync.v1.Auth/GetTokenAuthority", "/moby.filesync.v1.Auth/VerifyTokenAuthority",
	"/moby.upload.v1.Upload/Pull", "/moby.buildkit.secrets.v1.Secrets/GetSecret",
	"/moby.sshforward.v1.SSH/CheckAgent", "/moby.sshforward.v1.SSH/ForwardAgent",
	contentService + "Info", contentService + "Read", contentService + "Write", contentService + "Status",
	contentService + "Update", contentService + "Abort", contentService + "ListStatuses",
	policysession.PolicyVerifier_CheckPolicy_FullMethodName,
}

// SessionID returns the id by which the daemon knows a tenant's session.
func SessionID(tenant, id string) (string, error) { return namespaceOf(tenant).id(id) }

// ConfineSession moves the request for a /session into the tenant's namespace.
func ConfineSession(header http.Header, tenant string) error {
	ns := namespaceOf(tenant)
	id, err := ns.id(header.Get(sessionIDHeader))
	if err != nil {
		return err
	} else if id == "" {
		return refusal.Malformed("the session has no id")
	}
	header.Set(sessionIDHeader, id)
	// The daemon keeps each synced folder for the next session with this key, and fetches only the files that differ.
	header.Set(sessionKeyHeader, ns.add(digestOf(header.Get(sessionKeyHeader))))
	header[sessionMethodsHeader] = slices.DeleteFunc(slices.Clone(header[sessionMethodsHeader]), func(method string) bool {
		return !slices.Contains(sessionMethods, method)
	})
	return nil
}

// ServeSession passes the daemon's calls on to the client, until either connection or ctx ends.
// The header is the one that ConfineSession left.
func (p *Proxy) ServeSession(ctx context.Context, client Client, header http.Header, toClient, fromDaemon net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, err := dial(toClient, cancel, maxClientMessage,
		grpc.WithStaticStreamWindowSize(sessionWindow), grpc.WithStaticConnWindowSize(sessionWindow), grpc.WithReadBufferSize(sessionBuffer))
	if err != nil {
		return err
	}
	defer session.Close()
	defer p.register(header.Get(sessionIDHeader), session)()
	serve(ctx, fromDaemon, maxDaemonMessage, func(method string, stream grpc.ServerStream) error {
		if !slices.Contains(sessionMethods, method) {
			return unknownMethod(client.Explain, method)
		}
		if method != healthCheck { // The daemon ends a session that does not answer it.
			transfers := p.quotaOf(client.Key).transfers
			if err := transfers.Acquire(stream.Context(), 1); err != nil {
				return err
			}
			defer transfers.Release(1)
		}
		if method == policysession.PolicyVerifier_CheckPolicy_FullMethodName {
			return checkPolicy(client, stream, session)
		}
		options, _ := metadata.FromIncomingContext(stream.Context()) // They name the folder and its filters.
		return relay(metadata.NewOutgoingContext(stream.Context(), escaped(options)), stream, session, method)
	}, grpc.StaticStreamWindowSize(sessionWindow), grpc.StaticConnWindowSize(sessionWindow), grpc.WriteBufferSize(sessionBuffer),
		grpc.MaxHeaderListSize(maxSessionHeaders))
	return nil
}

// escaped writes the values that gRPC cannot send as later daemons do. Docker 20.10 sends file names as they are.
func escaped(options metadata.MD) metadata.MD {
	out := metadata.MD{}
	for key, values := range options {
		out[key] = values
		if !strings.HasSuffix(key, "-bin") && strings.ContainsFunc(strings.Join(values, ""), func(r rune) bool { return r < ' ' || r > '~' }) {
			for i, value := range values {
				values[i] = url.QueryEscape(value)
			}
			out[key+"-encoded"] = []string{"1"}
		}
	}
	return out
}

// nestedSession is a session within a call of the control API, as bake opens for a context that its targets share.
func (c *call) nestedSession() error {
	toClient, _, options := grpchijack.Hijack(&grpc.GenericServerStream[control.BytesMessage, control.BytesMessage]{ServerStream: c.stream})
	header := http.Header{}
	for _, name := range []string{sessionIDHeader, sessionKeyHeader, sessionMethodsHeader} {
		header[name] = options[strings.ToLower(name)]
	}
	if err := ConfineSession(header, c.Tenant); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	fromDaemon, err := grpchijack.Dialer(control.NewControlClient(c.daemon))(ctx, "h2c", header)
	if err != nil {
		return err
	}
	// Closing such a connection waits for its reader, which only the end of the call wakes.
	return c.proxy.ServeSession(ctx, c.Client, header, newCallConn(toClient), newCallConn(fromDaemon))
}

// newCallConn wraps conn in a connection that can be closed at any time without blocking.
func newCallConn(conn net.Conn) net.Conn {
	ours, theirs := net.Pipe()
	for _, ends := range [][2]net.Conn{{conn, theirs}, {theirs, conn}} {
		go func() {
			defer theirs.Close()
			_, _ = io.Copy(ends[0], ends[1]) // The closed pipe tells of a failure.
		}()
	}
	return ours
}

// checkPolicy asks the client's own source policy, which may allow, deny, or ask for more about the same source.
func checkPolicy(client Client, stream grpc.ServerStream, session *grpc.ClientConn) error {
	var question, reply frame
	if err := stream.RecvMsg(&question); err != nil {
		return err
	}
	if err := session.Invoke(stream.Context(), policysession.PolicyVerifier_CheckPolicy_FullMethodName, &question, &reply); err != nil {
		return err
	}
	defer reply.data.Free()
	var answer policysession.CheckPolicyResponse
	err := new(decoder).decode(reply.data.Materialize(), &answer)
	if err == nil {
		err = checkPolicyAction(answer.GetDecision().GetAction())
	}
	if err != nil {
		return status.Error(codes.PermissionDenied, client.Explain(err))
	}
	return stream.SendMsg(&answer)
}

func (p *Proxy) register(id string, session *grpc.ClientConn) (forget func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sessions == nil {
		p.sessions = map[string]*grpc.ClientConn{}
	}
	p.sessions[id] = session
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.sessions[id] == session {
			delete(p.sessions, id)
		}
	}
}

// login asks a session for a registry's login, as the daemon would. Without one, the pull is anonymous.
func (p *Proxy) login(ctx context.Context, sessionID, host string) http.Header {
	p.mu.Lock()
	session := p.sessions[sessionID]
	p.mu.Unlock()
	if session == nil {
		return nil
	}
	if host == "docker.io" {
		host = "registry-1.docker.io"
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	given, err := auth.NewAuthClient(session).Credentials(ctx, &auth.CredentialsRequest{Host: host})
	if err != nil || given.Secret == "" {
		return nil
	}
	login := registry.AuthConfig{Username: given.Username, Password: given.Secret}
	if given.Username == "" {
		login = registry.AuthConfig{IdentityToken: given.Secret}
	}
	text, _ := json.Marshal(login) //nolint:gosec // It is for the daemon, and has only strings.
	return http.Header{registry.AuthHeader: {base64.URLEncoding.EncodeToString(text)}}
}
