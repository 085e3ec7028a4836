package daemon

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"bulkhead/forkctl"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/caller"
	"bulkhead/policy"
)

// metrics have no label that a caller chooses, so they stay few and name no repo.
type metrics struct {
	decisions, operations *prometheus.HistogramVec
}

func newMetrics() metrics {
	return metrics{
		decisions: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "bulkhead_decision_seconds", Help: "How long policy took over each decision.",
			Buckets: prometheus.ExponentialBuckets(25e-6, 4, 8),
		}, []string{"preset", "verdict"}),
		operations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "bulkhead_operation_seconds", Help: "How long each allowed control call took.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 11),
		}, []string{"operation", "result"}),
	}
}

func (m metrics) observer(preset string) func(policy.Decision, time.Duration) {
	allowed := m.decisions.WithLabelValues(preset, string(audit.Allowed))
	denied := m.decisions.WithLabelValues(preset, string(audit.Denied))
	return func(decision policy.Decision, took time.Duration) {
		if decision.Allowed {
			allowed.Observe(took.Seconds())
		} else {
			denied.Observe(took.Seconds())
		}
	}
}

// finished counts a control call, and logs it unless it only read.
func (m metrics) finished(op api.Info, repo string, who caller.Identity, took time.Duration, err error) {
	result := "ok"
	if err != nil {
		result = string(explain(err, repo).Code) // The message may quote the repo's contents.
	}
	m.operations.WithLabelValues(op.Name, result).Observe(took.Seconds())
	if op.Effect != api.Reads {
		slog.Info("call", "operation", op.Name, "repo", repo, "uid", who.UID, "result", result, "seconds", took.Seconds())
	}
}

// serve answers at address, if there is one, until stop is called. An address that cannot be had is
// only logged: production must come up without it.
func (m metrics) serve(address string, repos *forkctl.Manager) (stop func()) {
	if address == "" {
		return func() {}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.decisions, m.operations, hostState{repos},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	listener, err := net.Listen("tcp", address)
	go func() {
		if err == nil {
			err = server.Serve(listener)
		}
		if !errors.Is(err, http.ErrServerClosed) {
			slog.Error("serve metrics", "error", err)
		}
	}()
	return func() { server.Close() }
}

var (
	poolSize  = prometheus.NewDesc("bulkhead_pool_size_bytes", "The pool's present size.", nil, nil)
	poolFree  = prometheus.NewDesc("bulkhead_pool_free_bytes", "The free space in the pool.", nil, nil)
	repoCount = prometheus.NewDesc("bulkhead_repos", "Repos by state; each running one has a cell.", []string{"kind", "state"}, nil)
	locked    = prometheus.NewDesc("bulkhead_locked", "1 while the keys wait for `bulkhead unlock`.", nil, nil)
)

// hostState is read afresh at each scrape.
type hostState struct{ repos *forkctl.Manager }

func (hostState) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{poolSize, poolFree, repoCount, locked} {
		out <- desc
	}
}

func (h hostState) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	if usage, err := h.repos.PoolUsage(); err == nil {
		gauge(poolSize, usage.Total)
		gauge(poolFree, usage.Free)
	}
	counts := map[[2]string]int64{{"grand", "running"}: 0, {"fork", "running"}: 0}
	for _, repo := range h.repos.List() {
		counts[[2]string{factsOf(repo).Kind, repo.Status().State}]++
	}
	for labels, count := range counts {
		gauge(repoCount, count, labels[:]...)
	}
	if h.repos.Vault().Locked() {
		gauge(locked, 1)
	} else {
		gauge(locked, 0)
	}
}
