package buildkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"time"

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
		if err := serveJobs(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// compiler is the child. For each job it reads from its standard input one byte, which carries a socket
// for its calls to the gateway API, and the job in JSON. It writes one byte back if it will take another.
type compiler struct {
	cmd     *exec.Cmd
	control *net.UnixConn
}

func socketPair() (ours *net.UnixConn, theirs *os.File, _ error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	if ours, err = connOf(pair[0]); err != nil {
		return nil, nil, errors.Join(err, unix.Close(pair[1]))
	}
	return ours, os.NewFile(uintptr(pair[1]), "socket"), nil
}

// connOf takes the descriptor of a unix socket over.
func connOf(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

func startCompiler() (*compiler, error) {
	control, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command("/proc/self/exe")
	cmd.Args, cmd.Dir, cmd.Env, cmd.Stdin = []string{compilerName}, "/", []string{"GOMAXPROCS=2"}, theirs
	if err := cmd.Start(); err != nil {
		control.Close()
		return nil, err
	}
	return &compiler{cmd, control}, nil
}

// give returns the connection on which the compiler makes the job's calls.
func (c *compiler) give(j job) (net.Conn, error) {
	text, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	calls, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if _, _, err = c.control.WriteMsgUnix([]byte{0}, unix.UnixRights(int(theirs.Fd())), nil); err == nil {
		_, err = c.control.Write(text)
	}
	if err != nil {
		calls.Close()
		return nil, err
	}
	return calls, nil
}

func (c *compiler) isReady() bool {
	err := c.control.SetReadDeadline(time.Now().Add(5 * time.Second))
	if err == nil {
		_, err = c.control.Read(make([]byte, 1))
	}
	return err == nil
}

// end returns how the process ended.
func (c *compiler) end() error {
	defer c.control.Close()
	_ = c.cmd.Process.Kill() // It may have ended.
	return c.cmd.Wait()
}

func serveJobs() error {
	if err := limitSelf(); err != nil {
		return err
	}
	control, err := connOf(0)
	if err != nil {
		return err
	}
	for {
		j, calls, err := nextJob(control)
		if err != nil {
			return err
		}
		_ = compile(j, calls) // The proxy hangs up when it has the result, and ends this process after any other outcome.
		calls.Close()
		if !isReusable() {
			return nil
		}
		if _, err := control.Write([]byte{0}); err != nil {
			return err
		}
	}
}

func nextJob(control *net.UnixConn) (j job, calls net.Conn, _ error) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return j, nil, err
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(rights[:max(n, unix.SizeofCmsghdr)])
	if err != nil {
		return j, nil, err
	}
	fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
	if err != nil {
		return j, nil, err
	}
	if calls, err = connOf(fds[0]); err == nil {
		err = json.NewDecoder(control).Decode(&j)
	}
	return j, calls, err
}

func isReusable() bool {
	var usage unix.Rusage
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil && memory.Sys < reusableMemory &&
		time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) < reusableSeconds*time.Second
}

func compile(j job, conn net.Conn) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	proxy, err := dial(conn, cancel, maxDaemonMessage, grpc.WithUnaryInterceptor(grpcerrors.UnaryClientInterceptor))
	if err != nil {
		return err
	}
	defer proxy.Close()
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
		result, err := builder.Build(ctx, builtinSyntax{c})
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
		lower(unix.RLIMIT_CPU, reusableSeconds+compilerSeconds), lower(unix.RLIMIT_CORE, 0),
	)
}

func lower(resource int, to uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: min(limit.Cur, to), Max: min(limit.Max, to)})
}

// builtinSyntax serves a Dockerfile's "# syntax=docker/dockerfile" with the compiled-in frontend, which is a release of
// that image.
type builtinSyntax struct{ client.Client }

// Solve relies on the frontend, which has by now put "cmdline" among its options, and so does not forward again.
func (s builtinSyntax) Solve(ctx context.Context, request client.SolveRequest) (*client.Result, error) {
	if request.Frontend == imageFrontend && isDockerfile(request.Frontend, request.FrontendOpt) {
		return builder.Build(ctx, s.Client)
	}
	return s.Client.Solve(ctx, request)
}
