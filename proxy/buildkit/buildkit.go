// Package buildkit terminates the gRPC connections of /grpc and /session, and checks the builds in them.
//
// A frontend that runs inside the daemon reads images and starts steps unseen. So the daemon is
// never asked to run one: the proxy compiles a Dockerfile itself, in a child process, and the daemon
// gets only LLB, BuildKit's graph of sources and steps. Each graph is decoded, judged and rebuilt,
// whether it came from that child or from the client.
//
// BuildKit has no owners. For a tenant, every name that the daemon shares between builds is moved
// into the tenant's namespace: builds, sessions, synced folders, cache mounts and cached steps.
//
// The files that a session carries are relayed message by message, and are not read.
package buildkit

import (
	"context"
	"net/http"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"bulkhead/proxy/request"
)

// The limits, which docs/reference/builds.md states.
const (
	maxClientMessage = 4 << 20
	maxDaemonMessage = 16 << 20 // BuildKit's own
	maxBuilds        = 1024     // that one connection has named in the last few seconds
	maxOps           = 10_000   // in one graph
	maxNames         = 256      // the tags and caches of one build
	maxFields        = 500_000  // in one request, since an empty one takes two bytes to send and far more to hold

	// These are for each caller.
	maxCalls     = 1024     // A build takes three.
	maxTransfers = 64       // in sessions; more wait
	maxHeld      = 32 << 20 // bytes of requests that await their replies
	maxReceiving = 4
	maxCompiling = 4

	compilerMemory  = 512 << 20
	compilerSeconds = 60 // of processor time
	// A compiler that has used more than this takes no further job.
	reusableMemory  = 64 << 20
	reusableSeconds = 2
)

// Guard decides on one build. It is called from many goroutines.
type Guard interface {
	// Judge asks the policy. The names in stored are about to be given in the daemon's image store.
	Judge(r Request, stored ...request.Image) error
	// RefusesCaches reports whether an error of Judge is, at least in part, about caches.
	RefusesCaches(error) bool
	// Read decides on an image that the build reads. If it has made sure that the daemon has the
	// image, it returns the image's platform, and the daemon is then told not to pull.
	Read(Request, ImageUse) (*ocispec.Platform, error)
	// Push decides on a name that the daemon is to push by itself.
	Push(request.Image) error
	// Explain records a refusal, and returns the text of an error for the client.
	Explain(error) string
	Close()
}

// ImageUse is an image that a build reads.
type ImageUse struct {
	Image request.Image
	// Platform is nil for the daemon's own.
	Platform *ocispec.Platform
	// Pull asks for the registry's image even if the daemon has one of that name.
	Pull bool
	// Cache marks a build cache, which need not exist.
	Cache bool
	// Login asks the client for its login to the image's registry, as the header of a pull.
	Login func() http.Header
}

// Client is the caller on one connection.
type Client struct {
	// Key names those who share limits.
	Key string
	// Tenant is "" where the caller may see the whole daemon.
	Tenant string
	// Labels are set on each image that is built.
	Labels map[string]string
	// NewGuard is called for each build, which ends with ctx.
	NewGuard func(ctx context.Context) Guard
	// Explain is as in Guard, for a call that is part of no build.
	Explain func(error) string
}

// Proxy is what the connections to one daemon share. The zero value is ready for use.
type Proxy struct {
	mu       sync.Mutex
	quotas   map[string]*quota
	sessions map[string]*grpc.ClientConn // to the clients, by the id that the daemon knows

	compilers compilers
}

type quota struct{ calls, transfers, held, receiving, compiling *semaphore.Weighted }

func (p *Proxy) quotaOf(key string) *quota {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quotas == nil {
		p.quotas = map[string]*quota{}
	}
	if p.quotas[key] == nil {
		p.quotas[key] = &quota{
			semaphore.NewWeighted(maxCalls), semaphore.NewWeighted(maxTransfers), semaphore.NewWeighted(maxHeld),
			semaphore.NewWeighted(maxReceiving), semaphore.NewWeighted(maxCompiling),
		}
	}
	return p.quotas[key]
}
