// Package standalone runs the proxy by itself, in front of any Docker daemon and without root.
package standalone

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/tenant"
)

// Options is what Run needs.
type Options struct {
	// Listen holds addresses, each of which may end in ?NAME=VALUE&… to differ from Defaults.
	Listen   []string
	Upstream string
	// OPAConfig is the file that names a bundle, and where decisions and status go.
	OPAConfig string
	// AllowHostAccess leaves the firewall out, so that tenants' containers reach the host.
	AllowHostAccess bool
	Defaults        Settings
	Limits          *proxy.Limits
	Audit           proxy.Recorder
	Log             *slog.Logger
	// Approve is as in proxy.Config.
	Approve func(proxy.Record, []byte) policy.Decision
	// Peer identifies the caller on a unix socket.
	Peer func(net.Conn) (proxy.Caller, error)
}

// Settings are those that each listener has for itself.
type Settings struct {
	Trial
	Preset, Tenant               string
	Policies, Binds, Tags        []string
	PidsLimit                    uint32
	TrustCopies                  bool
	PublishAddress               string
	Mode                         fs.FileMode
	Group, SocketDir             string
	TLSCert, TLSKey, TLSClientCA string
	InsecureTCP                  bool
}

// DefaultSettings confine each caller as a tenant.
func DefaultSettings() Settings {
	return Settings{Preset: "tenant", PublishAddress: "127.0.0.1", PidsLimit: 4096}
}

// AddFlags declares the settings, for the command line and for a listener's address alike.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	appendTo := func(list *[]string) func(string) error {
		return func(value string) error { *list = append(slices.Clip(*list), value); return nil }
	}
	flags.StringVar(&s.Preset, "preset", s.Preset, "the built-in rules: tenant, read-only, tecnativa or none")
	flags.StringVar(&s.Tenant, "tenant", s.Tenant, "the tenant that every caller is (default: one for each uid or certificate)")
	flags.Func("policy", "a Rego file or folder, at `PATH`, that adds to the preset; may be repeated", appendTo(&s.Policies))
	flags.Func("allow-bind", "let tenants bind `PATH[:ro]` and what is beneath it; may be repeated", appendTo(&s.Binds))
	flags.Func("allow-tag", "let tenants name images `PREFIX`, such as ghcr.io/acme, and what is beneath it; * is any name; may be repeated", appendTo(&s.Tags))
	flags.Uint32Var(&s.PidsLimit, "pids-limit", s.PidsLimit, "the process limit of a tenant's container that names none; 0 is no limit")
	flags.BoolVar(&s.TrustCopies, "trust-copies", s.TrustCopies, "pause no container for docker cp, on a Docker whose races have been patched")
	flags.StringVar(&s.PublishAddress, "publish-address", s.PublishAddress, "the address on which tenants' ports are published")
	flags.Func("socket-mode", "a unix socket's `MODE`, in octal (default 600, or 660 with a group)", func(value string) error {
		mode, err := strconv.ParseUint(value, 8, 9)
		if s.Mode = fs.FileMode(mode); err != nil || mode == 0 {
			return errors.New("write it in octal, such as 660")
		}
		return nil
	})
	s.addFlags(flags)
	flags.StringVar(&s.Group, "socket-group", s.Group, "a unix socket's group, by name or number")
	flags.StringVar(&s.SocketDir, "socket-dir", s.SocketDir, "where the sockets for tenants' containers are kept (default: beside a unix socket)")
	flags.StringVar(&s.TLSCert, "tls-cert", s.TLSCert, "a TCP listener's certificate, in PEM")
	flags.StringVar(&s.TLSKey, "tls-key", s.TLSKey, "the key of --tls-cert")
	flags.StringVar(&s.TLSClientCA, "tls-client-ca", s.TLSClientCA, "the authority whose client certificates are accepted")
	flags.BoolVar(&s.InsecureTCP, "insecure-tcp", s.InsecureTCP, "allow plain TCP, which anyone who can connect may use, beyond loopback")
}

// with returns the settings after the query of a listener's address.
func (s Settings) with(rawQuery string) (Settings, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return s, err
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	s.AddFlags(flags)
	for name, values := range query {
		for _, value := range values {
			if err := flags.Set(name, value); err != nil {
				return s, fmt.Errorf("setting %s: %w", name, err)
			}
		}
	}
	if _, err := netip.ParseAddr(s.PublishAddress); err != nil {
		return s, fmt.Errorf("--publish-address %q is not an IP address", s.PublishAddress)
	}
	if len(s.Binds) > 0 && !s.hasTenancy() {
		return s, errors.New("--allow-bind is for tenants; give it on their listener, as ?allow-bind=PATH")
	}
	if s.Tenant != "" {
		return s, tenant.CheckName(s.Tenant)
	}
	return s, nil
}

func (s Settings) hasTenancy() bool { return s.Preset == "tenant" || s.Tenant != "" }

// tlsConfig returns nil for plain TCP.
func (s Settings) tlsConfig() (*tls.Config, error) {
	if s.TLSCert+s.TLSKey+s.TLSClientCA == "" {
		return nil, nil
	}
	if s.TLSCert == "" || s.TLSKey == "" || s.TLSClientCA == "" {
		return nil, errors.New("TLS needs all of --tls-cert, --tls-key and --tls-client-ca")
	}
	certificate, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("load --tls-cert and --tls-key: %w", err)
	}
	text, err := os.ReadFile(s.TLSClientCA)
	if err != nil {
		return nil, fmt.Errorf("load --tls-client-ca: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", s.TLSClientCA)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert,
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
	}, nil
}

// address is unix://PATH, a bare path, tcp://HOST:PORT, or fd://[NAME] for systemd's sockets.
type address struct{ network, where, query string }

func parseAddress(text string) (a address, err error) {
	text, a.query, _ = strings.Cut(text, "?")
	var hasScheme bool
	if a.network, a.where, hasScheme = strings.Cut(text, "://"); !hasScheme && strings.Contains(text, "/") {
		a.network, a.where = "unix", text
	}
	switch {
	case a.network == "unix" && a.where != "":
		if a.where, err = filepath.Abs(a.where); len(a.where) >= len(unix.RawSockaddrUnix{}.Path) {
			err = fmt.Errorf("the path %s is too long for a socket; choose a shorter one", a.where)
		}
	case a.network == "tcp" && a.where != "", a.network == "fd":
	default:
		err = fmt.Errorf("%q is not an address; write unix:///PATH, tcp://HOST:PORT or fd://", text)
	}
	return a, err
}
