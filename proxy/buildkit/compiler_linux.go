package buildkit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/moby/buildkit/frontend/dockerfile/builder"
	"github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/frontend/gateway/grpcclient"
	gateway "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/util/grpcerrors"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
)

// The compiler is BuildKit's Dockerfile frontend, in a process of its own: a few lines of ARG can
// take all the memory that there is, and a panic in one of its goroutines cannot be recovered.
const compilerName = "bulkhead-dockerfile"

// Any program that imports this package can serve as the compiler.
func init() {
	if len(os.Args) == 1 && os.Args[0] == compilerName {
		if err := compile(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// startCompiler returns the connection on which the compiler calls the gateway API. The end of ctx kills it.
func startCompiler(ctx context.Context, j job) (_ net.Conn, wait func() error, _ error) {
	text, err := json.Marshal(j)
	if err != nil {
		return nil, nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("start the Dockerfile's compiler: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "gateway"), os.NewFile(uintptr(pair[1]), "gateway")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, fmt.Errorf("start the Dockerfile's compiler: %w", err)
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args, cmd.Dir, cmd.Env = []string{compilerName}, "/", []string{"GOMAXPROCS=2"}
	cmd.Stdin, cmd.ExtraFiles = bytes.NewReader(text), []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("start the Dockerfile's compiler: %w", err)
	}
	return conn, cmd.Wait, nil
}

func compile() error {
	if err := limitSelf(); err != nil {
		return err
	}
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	conn, err := net.FileConn(os.NewFile(3, "gateway"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	proxy, err := dial(conn, cancel, maxDaemonMessage, grpc.WithUnaryInterceptor(grpcerrors.UnaryClientInterceptor))
	if err != nil {
		return err
	}
	bridge := gateway.NewLLBBridgeClient(proxy)
	pong, err := bridge.Ping(ctx, &gateway.PingRequest{})
	if err != nil {
		return err
	}
	var workers []client.WorkerInfo
	for _, worker := range pong.Workers {
		workers = append(workers, client.WorkerInfo{ID: worker.ID, Labels: worker.Labels, Platforms: pb.ToSpecPlatforms(worker.Platforms)})
	}
	if j.Options == nil {
		j.Options = map[string]string{}
	}
	frontend, err := grpcclient.New(ctx, j.Options, j.Session, "", bridge, workers)
	if err != nil {
		return err
	}
	return frontend.Run(ctx, func(ctx context.Context, c client.Client) (*client.Result, error) {
		result, err := builder.Build(ctx, standIn{c})
		if err == nil && j.Evaluate {
			err = result.EachRef(func(ref client.Reference) error {
				_, err := ref.StatFile(ctx, client.StatRequest{Path: "."}) // Every daemon has this call.
				return err
			})
		}
		return result, err
	})
}

// limitSelf counts from the memory that is mapped already, which the race detector makes large.
func limitSelf() error {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var skip, dataPages uint64
	if _, err := fmt.Sscan(string(text), &skip, &skip, &skip, &skip, &skip, &dataPages); err != nil {
		return err
	}
	return errors.Join(
		lower(unix.RLIMIT_DATA, dataPages*uint64(os.Getpagesize())+compilerMemory), //nolint:gosec // A page's size is positive.
		lower(unix.RLIMIT_CPU, compilerSeconds), lower(unix.RLIMIT_CORE, 0),
	)
}

func lower(resource int, to uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: min(limit.Cur, to), Max: min(limit.Max, to)})
}

// standIn answers a Dockerfile's "# syntax=docker/dockerfile" with this frontend, which is a release of that one.
type standIn struct{ client.Client }

// Solve relies on the frontend, which has by now put "cmdline" among its options, and so does not forward again.
func (s standIn) Solve(ctx context.Context, request client.SolveRequest) (*client.Result, error) {
	if request.Frontend == imageFrontend && isDockerfile(request.Frontend, request.FrontendOpt) {
		return builder.Build(ctx, s.Client)
	}
	return s.Client.Solve(ctx, request)
}
