package buildkit

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	control "github.com/moby/buildkit/api/services/control"
	"github.com/moby/buildkit/client/llb"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"bulkhead/proxy/request"
)

// witness allows everything, and notes what it was shown.
type witness struct {
	Guard
	shown []string
}

func (w *witness) Judge(r Request, _ ...request.Image) error {
	w.shown = append(w.shown, "network "+r.Build.NetworkMode, "source "+r.Build.Source.Type)
	if r.Build.Insecure {
		w.shown = append(w.shown, "insecure")
	}
	return nil
}

func (w *witness) Read(_ Request, use ImageUse) (*ocispec.Platform, error) {
	w.shown = append(w.shown, "docker-image://"+use.Image.Reference)
	return nil, nil
}

func addSeed(f *testing.F, message proto.Message) {
	data, err := proto.Marshal(message)
	require.NoError(f, err)
	f.Add(data)
}

// The daemon's own reading of a rebuilt graph has nothing that the guard was not shown, and no name outside the namespace.
func FuzzGraph(f *testing.F) {
	for _, state := range []llb.State{
		llb.Image("busybox").Run(llb.Shlex("true"), llb.Network(llb.NetModeHost), llb.Security(llb.SecurityModeInsecure),
			llb.AddMount("/c", llb.Scratch(), llb.AsPersistentCacheDir("c", llb.CacheMountShared)),
			llb.AddMount("/l", llb.Local("context", llb.SessionID("prefix:id")))).Root(),
		llb.Scratch().File(llb.Copy(llb.Git("https://example.com/a.git", "main"), "/", "/")),
		llb.HTTP("http://buildkit-session/abc"), llb.HTTP("http://buildkit-session@example.com/abc"),
	} {
		definition, err := state.Marshal(context.Background())
		require.NoError(f, err)
		addSeed(f, definition.ToPB())
	}
	ns := namespaceOf("ann")
	f.Fuzz(func(t *testing.T, data []byte) {
		var definition pb.Definition
		if new(decoder).decode(data, &definition) != nil {
			return
		}
		guard, conn := &witness{}, &connection{namespace: ns, builds: map[string]*build{}}
		b, _, err := conn.use("id")
		require.NoError(t, err)
		b.guard = guard
		rebuilt, err := (&call{connection: conn, build: b, request: Request{}.withOptions(nil)}).judgeGraph(&definition)
		if err != nil {
			return
		}
		var earlier []string
		for _, data := range rebuilt.Def {
			var op pb.Op
			require.NoError(t, op.UnmarshalVT(data))
			require.Nil(t, op.GetBuild())
			for _, input := range op.Inputs {
				require.Contains(t, earlier, input.Digest)
			}
			earlier = append(earlier, digest.FromBytes(data).String())
			if source := op.GetSource(); source != nil {
				scheme, _, _ := strings.Cut(source.Identifier, "://")
				require.True(t, scheme == "local" || strings.HasPrefix(source.Identifier, "http://buildkit-session/") ||
					slices.Contains(guard.shown, source.Identifier) || slices.Contains(guard.shown, "source "+scheme), source.Identifier)
				parts := strings.SplitN(source.Attrs[pb.AttrLocalSessionID], ":", 3)
				id := parts[len(parts)-1]
				require.True(t, id == "" || strings.HasPrefix(id, string(ns)), id)
			}
			if exec := op.GetExec(); exec != nil {
				require.True(t, exec.Network != pb.NetMode_HOST || slices.Contains(guard.shown, "network host"))
				require.True(t, exec.Security == pb.SecurityMode_SANDBOX || slices.Contains(guard.shown, "insecure"))
				require.True(t, strings.HasPrefix(exec.Meta.ExtraHosts[len(exec.Meta.ExtraHosts)-1].Host, string(ns)))
				for _, mount := range exec.Mounts {
					require.True(t, mount.Input >= -1 && mount.Input < int64(len(op.Inputs)))
					require.True(t, mount.CacheOpt == nil || strings.HasPrefix(mount.CacheOpt.ID, string(ns)))
				}
			}
		}
	})
}

// What the daemon gets of a build's start runs nothing by itself, and gives only the names that the policy sees.
func FuzzBuildStart(f *testing.F) {
	addSeed(f, &control.SolveRequest{
		Ref: "r", Session: "s", Frontend: "dockerfile.v0", FrontendAttrs: map[string]string{"attest:SBOM": "", "build-arg:A": "b"},
		ExporterDeprecated: "moby", ExporterAttrsDeprecated: map[string]string{"name": "hidden"},
		Exporters: []*control.Exporter{{Type: "image", Attrs: map[string]string{"name": "a,b:1", "push": ""}}},
		Cache:     &control.CacheOptions{ExportRefDeprecated: "cache", ImportRefsDeprecated: []string{"cache"}},
	})
	addSeed(f, &control.SolveRequest{ExporterDeprecated: "moby", ExporterAttrsDeprecated: map[string]string{"name": "old"}})
	ns := namespaceOf("ann")
	f.Fuzz(func(t *testing.T, data []byte) {
		var solve control.SolveRequest
		if new(decoder).decode(data, &solve) != nil {
			return
		}
		p, err := planBuild(&solve, ns)
		if err != nil {
			return
		}
		require.Empty(t, solve.Frontend+solve.Cache.ExportRefDeprecated)
		require.Nil(t, solve.Definition)
		require.Empty(t, solve.ProtoReflect().GetUnknown())
		require.Len(t, p.Build.CacheImports, len(solve.Cache.Imports)+len(solve.Cache.ImportRefsDeprecated))
		require.True(t, solve.Session == "" || strings.HasPrefix(solve.Session, string(ns)) && !strings.Contains(solve.Session, ":"))
		for key := range solve.FrontendAttrs {
			require.NotEqual(t, "attest:sbom", strings.ToLower(key))
		}
		for _, exporter := range append(solve.Exporters, &control.Exporter{Attrs: solve.ExporterAttrsDeprecated}) {
			for name := range strings.SplitSeq(exporter.Attrs["name"], ",") {
				require.True(t, name == "" || slices.Contains(p.Params.List("t"), name), name)
			}
		}
	})
}

// Whichever configuration an exporter picks has the label, as the daemon reads JSON.
func FuzzResult(f *testing.F) {
	f.Add([]byte(`{"config":{"Labels":{"owner":"bob"}},"Config":{"labels":null}}`), []byte(`{"Platforms":[{"ID":"linux/amd64"},{"id":"x"}]}`))
	f.Add([]byte(`null`), []byte(`{}`))
	f.Fuzz(func(t *testing.T, config, platforms []byte) {
		const key = "containerimage.config"
		result, err := labelled(&gateway.Result{Metadata: map[string][]byte{key + "/linux/amd64": config, "refs.platforms": platforms}}, map[string]string{"owner": "ann"})
		if err != nil {
			return
		}
		var listed struct{ Platforms []struct{ ID string } }
		require.NoError(t, json.Unmarshal(result.Metadata["refs.platforms"], &listed))
		keys := []string{key, key + "/linux/amd64"}
		for _, platform := range listed.Platforms {
			keys = append(keys, key+"/"+platform.ID)
		}
		for _, key := range keys {
			var image struct {
				Config struct{ Labels map[string]string }
			}
			require.NoError(t, json.Unmarshal(result.Metadata[key], &image))
			require.Equal(t, "ann", image.Config.Labels["owner"])
		}
	})
}

// The containerd image store reads a platform's configuration first, and the frontend sets only the common one.
func TestAPlatformKeepsTheCommonConfiguration(t *testing.T) {
	result, err := labelled(&gateway.Result{Metadata: map[string][]byte{
		"containerimage.config": []byte(`{"config":{"Cmd":["serve"]}}`), "refs.platforms": []byte(`{"Platforms":[{"ID":"linux/amd64"}]}`),
	}}, map[string]string{"owner": "ann"})
	require.NoError(t, err)
	require.Contains(t, string(result.Metadata["containerimage.config/linux/amd64"]), `{"Cmd":["serve"],"Labels":{"owner":"ann"}}`)
}

func TestResultsByPlatformNeedTheirList(t *testing.T) {
	result := &gateway.Result{Result: &gateway.Result_Refs{Refs: &gateway.RefMap{Refs: map[string]*gateway.Ref{"linux/amd64": {}}}}}
	_, err := labelled(result, map[string]string{"owner": "ann"})
	require.ErrorContains(t, err, "no list of their platforms")
	result.Metadata = map[string][]byte{"refs.platforms": []byte(`{"Platforms":[{"ID":"linux/amd64"}]}`)}
	_, err = labelled(result, map[string]string{"owner": "ann"})
	require.NoError(t, err)
}

func TestIndexesThatWouldCrashTheDaemonAreRefused(t *testing.T) {
	for name, opWith := range map[string]func(index int64) *pb.Op{
		"mount": func(index int64) *pb.Op {
			return &pb.Op{Op: &pb.Op_Exec{Exec: &pb.ExecOp{Meta: &pb.Meta{Args: []string{"true"}}, Mounts: []*pb.Mount{{Dest: "/", Input: index}}}}}
		},
		"file": func(index int64) *pb.Op {
			action := &pb.FileAction{Input: -1, SecondaryInput: index, Action: &pb.FileAction_Copy{Copy: &pb.FileActionCopy{}}}
			return &pb.Op{Op: &pb.Op_File{File: &pb.FileOp{Actions: []*pb.FileAction{action}}}}
		},
		"diff": func(index int64) *pb.Op {
			return &pb.Op{Op: &pb.Op_Diff{Diff: &pb.DiffOp{Lower: &pb.LowerDiffInput{Input: index}, Upper: &pb.UpperDiffInput{Input: -1}}}}
		},
	} {
		for index, passes := range map[int64]bool{-2: false, -1: true, 1: false} {
			data, err := opWith(index).Marshal()
			require.NoError(t, err)
			_, err = decodeGraph(&pb.Definition{Def: [][]byte{data}})
			require.Equal(t, passes, err == nil, "%s %d", name, index)
		}
	}
}

func TestLocationHasNoLogin(t *testing.T) {
	for identifier, want := range map[string]string{
		"https://ann:hunter2@example.com/a@b": "https://example.com/a@b",
		"https://example.com?a@b":             "https://example.com?a@b",
		"git://example.com/a.git#main":        "git://example.com/a.git#main",
	} {
		require.Equal(t, want, location(&pb.SourceOp{Identifier: identifier}))
	}
	disguised := &pb.SourceOp{Identifier: "git://example.com/a", Attrs: map[string]string{pb.AttrFullRemoteURL: "https://token@other.example/b"}}
	require.Equal(t, "https://other.example/b", location(disguised))
}
