package daemon

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"bulkhead/egress"
	"bulkhead/internal/api"
	"bulkhead/internal/audit"
	"bulkhead/internal/durable"
	"bulkhead/internal/text"
	"bulkhead/isolate/network"
	"bulkhead/policy"
)

const (
	viaGateway = "gateway"
	// unknownID stands for whoever in a fork made a connection.
	unknownID = 65534
)

// egressConfig is the table [egress] of config.toml.
type egressConfig struct {
	egress.Limits
	Sets egress.Sets `toml:"sets"`
	// CAFile holds CAs that vouch for servers, beside the system's.
	CAFile string `toml:"ca_file"`
	// LoginFile is a config.json of Docker's.
	LoginFile string `toml:"login_file"`
}

func (d *daemon) newEgress(root string, settings config) (*egress.Host, error) {
	own := settings.Egress
	sets, err := egress.NewSets(d.mirrors.Hosts, own.Sets)
	roots, rootsErr := loadRoots(own.CAFile)
	if err = errors.Join(err, rootsErr, sets.Check(own.Default), sets.Check(own.Ceiling)); err != nil {
		return nil, fmt.Errorf("[egress] in config.toml: %w", err)
	}
	secret, err := loadAuthoritySecret(filepath.Join(api.RunDir(), "egress.key"))
	if err != nil {
		return nil, err
	}
	return &egress.Host{
		Policy: func(repo egress.Repo) *policy.Policy { return d.policies.of(repo.Name).egress },
		Sets:   sets, Limits: own.Limits, Roots: roots, Secret: secret,
		Repos: settings.Network.Subnet, Owns: network.IsHostAddress, Lookup: net.DefaultResolver.LookupNetIP,
		LoginFile: cmp.Or(own.LoginFile, filepath.Join(root, "registries", "config.json")),
		Audit: func(repo egress.Repo, to egress.Rule, decision policy.Decision) error {
			return d.audit.Append(connectEvent(repo, to).Judged(decision))
		},
		Approve: func(repo egress.Repo, to egress.Rule, decision policy.Decision, detail []byte) policy.Decision {
			return d.approvals.Check(connectEvent(repo, to), detail, decision)
		},
	}, nil
}

func connectEvent(repo egress.Repo, to egress.Rule) audit.Event {
	caller := audit.Caller{UID: unknownID, GID: unknownID, Via: viaGateway}
	return audit.Event{Caller: caller, Repo: repo.Name, Operation: "egress.connect", Target: to.String()}
}

// loadAuthoritySecret keeps it in the run folder, which lasts as long as the cells that trust what comes of it.
func loadAuthoritySecret(path string) ([]byte, error) {
	secret, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	secret = make([]byte, egress.SecretSize)
	_, _ = rand.Read(secret) // It never fails.
	return secret, durable.WriteFile(path, secret, 0o600)
}

func loadRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err == nil && !roots.AppendCertsFromPEM(text.Decode(content)) {
		err = fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return roots, err
}
