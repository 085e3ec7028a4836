package rollout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/open-policy-agent/opa/v1/logging"
	"github.com/open-policy-agent/opa/v1/plugins"
	"github.com/open-policy-agent/opa/v1/plugins/bundle"
	"github.com/open-policy-agent/opa/v1/plugins/logs"
	"github.com/open-policy-agent/opa/v1/plugins/status"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
)

// fleet is OPA's own plugins. They fetch, verify and report, and never judge a request.
type fleet struct {
	*plugins.Manager
	bundleStore *bundleStore
	bundleName  string
	bundles     *bundle.Plugin // nil if none is configured, as is decisions
	decisions   *logs.Plugin
	log         *slog.Logger
}

// newFleet reads a configuration file of OPA's. It starts nothing.
func newFleet(ctx context.Context, path string, log *slog.Logger) (*fleet, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f := &fleet{bundleStore: &bundleStore{Store: inmem.New()}, log: log}
	logger := logging.NewLoggerFromSlogHandler(warningsOnly{log.Handler()}, logging.Warn)
	if f.Manager, err = plugins.New(text, rand.Text(), f.bundleStore, plugins.Logger(logger)); err != nil {
		return nil, err
	}
	switch c := f.GetConfig(); {
	case len(c.Warnings) > 0:
		return nil, errors.New(c.Warnings[0])
	case c.Discovery != nil || c.Bundle != nil || len(c.Plugins) > 0:
		return nil, errors.New("discovery, bundle and plugins are not supported; use bundles, decision_logs and status")
	case c.Bundles == nil && c.DecisionLogs == nil:
		return nil, errors.New("it has neither bundles nor decision_logs")
	}
	if err := errors.Join(f.addBundles(), f.addDecisionLogs(), f.addStatus()); err != nil {
		return nil, err
	}
	return f, f.Init(ctx)
}

func (f *fleet) addBundles() error {
	config, err := bundle.NewConfigBuilder().WithBytes(f.GetConfig().Bundles).WithServices(f.Services()).WithKeyConfigs(f.PublicKeys()).Parse()
	if config == nil || err != nil {
		return err
	}
	if len(config.Bundles) != 1 {
		return errors.New("name exactly one bundle; `opa build` can join several folders")
	}
	for name, source := range config.Bundles {
		// Without a key id, OPA takes a bundle that has no signature.
		if f.bundleName = name; source.Signing == nil || source.Signing.KeyID == "" || len(source.Signing.Exclude) > 0 {
			return fmt.Errorf("the bundle %s must be signed as a whole: set signing.keyid, and no exclude_files", name)
		}
	}
	f.bundles = bundle.New(config, f.Manager)
	f.Register(bundle.Name, f.bundles)
	return nil
}

func (f *fleet) addDecisionLogs() error {
	config, err := logs.NewConfigBuilder().WithBytes(f.GetConfig().DecisionLogs).WithServices(f.Services()).WithLogger(f.Logger()).Parse()
	if config != nil && err == nil {
		f.decisions = logs.New(config, f.Manager)
		f.Register(logs.Name, f.decisions)
	}
	return err
}

func (f *fleet) addStatus() error {
	config, err := status.NewConfigBuilder().WithBytes(f.GetConfig().Status).WithServices(f.Services()).Parse()
	if config == nil || err != nil {
		return err
	}
	reporter := status.New(config, f.Manager)
	f.Register(status.Name, reporter)
	if f.bundles != nil {
		f.bundles.RegisterBulkListener(status.Name, reporter.BulkUpdateBundleStatus)
	}
	return nil
}

// warningsOnly drops the lines that the plugins write for every poll and upload.
type warningsOnly struct{ slog.Handler }

func (w warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

func (w warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{w.Handler.WithAttrs(attrs)}
}
