package proxy_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	control "github.com/moby/buildkit/api/services/control"
	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/client/llb"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/identity"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/filesync"
	sourcepolicy "github.com/moby/buildkit/sourcepolicy/pb"
	docker "github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tonistiigi/fsutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"bulkhead/internal/testhost"
	"bulkhead/proxy/tenant"
)

func (e *endpoint) hijack(ctx context.Context, path string, header map[string][]string) (net.Conn, error) {
	api, err := docker.New(docker.WithHost("unix://" + e.socket))
	if err != nil {
		return nil, err
	}
	return api.DialHijack(ctx, path, "h2c", header)
}

// buildKit is BuildKit's own client, which can ask for what no Dockerfile does.
func (e *endpoint) buildKit() *buildkit.Client {
	c, err := buildkit.New(e.t.Context(), "",
		buildkit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.hijack(ctx, "/grpc", nil) }))
	require.NoError(e.t, err)
	e.t.Cleanup(func() { c.Close() })
	return c
}

func (e *endpoint) solve(state llb.State, options buildkit.SolveOpt) error {
	definition, err := state.Marshal(e.t.Context())
	require.NoError(e.t, err)
	_, err = e.buildKit().Solve(e.t.Context(), definition, options, nil)
	return err
}

func folderWith(t *testing.T, name, text string) fsutil.FS {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	folder, err := fsutil.NewFS(dir)
	require.NoError(t, err)
	return folder
}

func TestBuildKitJudgesAClientsOwnGraphs(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	ledger, rules := tenant.NewLedger(), loadPolicy(t, "tenant", "")
	ann, bob := startProxy(t, root.socket, rules, asTenant("ann", ledger)), startProxy(t, root.socket, rules, asTenant("bob", ledger))
	named := func(name string) buildkit.SolveOpt {
		return buildkit.SolveOpt{Exports: []buildkit.ExportEntry{{Type: "moby", Attrs: map[string]string{"name": name}}}}
	}
	ownerOf := func(name string) string {
		return root.run(`docker inspect -f '{{index .Config.Labels "bulkhead.image-owner"}}' ` + name)
	}
	busybox := llb.Image("busybox", llb.ResolveModePreferLocal)

	t.Run("without the gateway", func(t *testing.T) {
		require.NoError(t, ann.on(t).solve(busybox.Run(llb.Shlex("touch /f")).Root(), named("graph")))
		assert.Equal(t, "ann", ownerOf("graph"))
		require.ErrorContains(t, bob.on(t).solve(llb.Image("graph"), named("stolen")), "No such image")
		require.ErrorContains(t, bob.on(t).solve(busybox.Run(llb.Shlex("true"), llb.Network(llb.NetModeHost)).Root(), named("x")), "[host-network]")

		options, folder := named("compiled"), folderWith(t, "Dockerfile", "FROM graph")
		options.Frontend, options.LocalMounts = "dockerfile.v0", map[string]fsutil.FS{"context": folder, "dockerfile": folder}
		_, err := bob.on(t).buildKit().Solve(t.Context(), nil, options, nil)
		require.ErrorContains(t, err, "No such image")
		_, err = ann.on(t).buildKit().Solve(t.Context(), nil, options, nil)
		require.NoError(t, err)
		assert.Equal(t, "ann", ownerOf("compiled"))
	})
	t.Run("a result's own labels", func(t *testing.T) {
		for i, config := range []string{"", `{"os":"linux","architecture":"amd64","config":{"Labels":{"bulkhead.image-owner":"ann"}},"CONFIG":{"labels":null}}`} {
			name := fmt.Sprint("posing", i)
			_, err := bob.on(t).buildKit().Build(t.Context(), named(name), "", func(context.Context, gateway.Client) (*gateway.Result, error) {
				result := gateway.NewResult()
				result.AddMeta("containerimage.config", []byte(config))
				return result, nil
			}, nil)
			require.NoError(t, err)
			assert.Equal(t, "bob", ownerOf(name))
		}
	})
	t.Run("another's session", func(t *testing.T) {
		for owner, e := range map[string]*endpoint{"ann": ann, "root": root} {
			open, err := session.NewSession(t.Context(), "")
			require.NoError(t, err)
			open.Allow(filesync.NewFSSyncProvider(filesync.StaticDirSource{"files": folderWith(t, "private", owner)}))
			connected := make(chan struct{})
			go open.Run(t.Context(), func(ctx context.Context, _ string, header map[string][]string) (net.Conn, error) { //nolint:errcheck // The test ends it.
				defer close(connected)
				return e.hijack(ctx, "/session", header)
			})
			<-connected
			reading := func(id string) llb.State {
				return llb.Scratch().File(llb.Copy(llb.Local("files", llb.SessionID(id)), "private", "/"))
			}
			// Where the daemon finds no such session, it reads the build's own.
			options := buildkit.SolveOpt{LocalMounts: map[string]fsutil.FS{"files": folderWith(t, "other", "")}}
			shared := options
			shared.SharedSession, shared.SessionPreInitialized = open, true
			require.NoError(t, e.on(t).solve(reading(""), shared))
			if e == ann { // The daemon takes a while to give up.
				require.ErrorContains(t, bob.on(t).solve(reading(""), shared), "no active session")
			}

			if !isOld(root) { // Docker 20.10 reads no other.
				require.NoError(t, e.on(t).solve(reading(open.ID()), options))
			}
			require.ErrorContains(t, bob.on(t).solve(reading(open.ID()), options), "private")
			require.ErrorContains(t, bob.on(t).solve(reading("prefix:"+open.ID()), options), "prefix-files")
			require.ErrorContains(t, bob.on(t).solve(reading("a:b:"+open.ID()), options), "[malformed]")
		}
	})
	t.Run("a base cannot vanish, for the daemon to pull it", func(t *testing.T) {
		const base = "127.0.0.1:1/base"
		ann := ann.on(t)
		ann.run("docker tag graph " + base)
		_, err := ann.buildKit().Build(t.Context(), buildkit.SolveOpt{}, "", func(ctx context.Context, c gateway.Client) (*gateway.Result, error) {
			definition, err := llb.Image(base).Marshal(ctx)
			if err != nil {
				return nil, err
			}
			result, err := c.Solve(ctx, gateway.SolveRequest{Definition: definition.ToPB()})
			for _, change := range []string{"rmi " + base, "rmi -f $(docker images -q graph)", "tag compiled " + base, "image prune -af"} {
				ann.fails("docker "+change, "while a build reads it")
			}
			return result, err
		}, nil)
		require.NoError(t, err)
		ann.run("docker rmi " + base)
	})
	t.Run("a source policy", func(t *testing.T) {
		with := func(action sourcepolicy.PolicyAction) buildkit.SolveOpt {
			options := named("x")
			options.SourcePolicy = &sourcepolicy.Policy{Rules: []*sourcepolicy.Rule{{
				Action: action, Selector: &sourcepolicy.Selector{Identifier: "*"},
				Updates: &sourcepolicy.Update{Identifier: "docker-image://docker.io/library/graph:latest"},
			}}}
			return options
		}
		require.ErrorContains(t, bob.on(t).solve(busybox, with(sourcepolicy.PolicyAction_CONVERT)), "[build-feature]")
		require.NoError(t, bob.on(t).solve(busybox, with(sourcepolicy.PolicyAction_ALLOW)))
	})
	t.Run("unknown methods and limits", func(t *testing.T) {
		conn, err := grpc.NewClient("passthrough:///x", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return bob.hijack(ctx, "/grpc", nil) }))
		require.NoError(t, err)
		defer conn.Close()
		for _, method := range []string{"/moby.buildkit.v1.Control/Later", "/containerd.services.content.v1.Content/Read", "/moby.buildkit.v1.frontend.LLBBridge/NewContainer"} {
			err := conn.Invoke(t.Context(), method, &emptypb.Empty{}, &emptypb.Empty{})
			require.ErrorContains(t, err, `"`+method+`" is not one that the proxy can judge [unknown-method]`)
		}
		api := control.NewControlClient(conn)
		_, err = api.Solve(t.Context(), &control.SolveRequest{Ref: identity.NewID(), Session: strings.Repeat("x", 4<<20)})
		require.ErrorContains(t, err, "larger than max")
		_, err = api.Solve(t.Context(), &control.SolveRequest{Ref: identity.NewID(), Entitlements: make([]string, 500_001)})
		require.ErrorContains(t, err, "[limit]")
		_, err = api.ListWorkers(t.Context(), &control.ListWorkersRequest{})
		require.NoError(t, err)
		eventually(t, "the audit log has the large message", func() bool { return strings.Contains(fmt.Sprint(bob.audit.all()), "limit of 4 MiB") })
	})
}
