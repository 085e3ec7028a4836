package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"bulkhead/internal/api"
	"bulkhead/internal/lazy"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs/envfile"
)

// shortestKey is the length below which a key is a dummy, as for a gateway that takes any.
const shortestKey = 8

var notInKeyNames = lazy.Regexp(`[^A-Z0-9]+`)

// login is what the caller's variables and files say, and what the sandbox gets of each.
type login struct {
	// project is the folder in which the agent would have been started on the host.
	home, project string
	argv          []string
	// onHost and inSandbox are by file.
	onHost, inSandbox map[string]document
	// fromFiles are the variables that the agent's own files set.
	fromFiles map[string]string
	// keyNames and addressNames are the variables that hold a key and a base URL.
	keyNames, addressNames []string
	keys                   map[string]string
	// address is where the agent's requests go on the host, unless that is its vendor.
	address string
	// hosts are its vendor's.
	hosts []string
	// commands are shell code that its settings run.
	commands, warnings []string
}

func (l *login) variable(name string) string { return cmp.Or(l.fromFiles[name], os.Getenv(name)) }

func (l *login) hasAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return l.variable(name) != "" })
}

// dropLogin leaves the login in a file on the host. An agent's keys all go to one address, and that is not the login's.
func (l *login) dropLogin(file string) {
	clear(l.inSandbox[file])
	clear(l.keys) // So far it has only those from files.
}

// scope returns what the sandbox has in the place of a key.
func (l *login) scope(name, key string) string {
	if key = strings.TrimSpace(key); len(key) < shortestKey || reference.In(key) {
		return key
	}
	name = "AGENT_" + strings.Trim(notInKeyNames().ReplaceAllString(strings.ToUpper(name), "_"), "_")
	l.keys[name] = key
	return reference.To(name)
}

// bringLogin gives the kit the profile's variables and settings, with a reference for each key.
func (k *Kit) bringLogin(project string) (err error) {
	p := k.profile
	l := &login{
		home: k.home, project: project, addressNames: p.Addresses, argv: k.Argv, hosts: p.API, keyNames: slices.Clone(p.Keys),
		onHost: map[string]document{}, inSandbox: map[string]document{}, fromFiles: map[string]string{}, keys: map[string]string{},
	}
	for _, settings := range p.Settings {
		if l.onHost[settings.File], err = readSettings(p.onHost(k.home, settings.File)); err != nil {
			return err
		}
		kept := document{}
		for _, pattern := range settings.Keep {
			l.onHost[settings.File].each(pattern, func(at []string, value any) { kept.set(value, at...) })
		}
		for _, pattern := range settings.Keys {
			l.onHost[settings.File].each(pattern, func(at []string, value any) {
				if key, isText := value.(string); isText && key != "" {
					kept.set(l.scope(settings.File+"_"+strings.Join(at, "_"), key), at...)
				}
			})
		}
		for at, value := range settings.Force {
			kept.set(value, strings.Split(at, ".")...)
		}
		l.inSandbox[settings.File] = kept
	}
	if err := l.readEnvFile(p); err != nil {
		return err
	}
	if p.adjust != nil {
		if err := p.adjust(l); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(p.Env, l.addressNames, l.keyNames) {
		value := l.variable(name)
		if slices.Contains(l.keyNames, name) {
			value = l.scope(name, value)
		} else if slices.Contains(l.addressNames, name) {
			l.address = cmp.Or(l.address, value)
		}
		if value != "" {
			k.Env = append(k.Env, name+"="+value)
		}
	}
	for file, kept := range l.inSandbox {
		if len(kept) > 0 {
			if k.generated[file], err = kept.encode(file); err != nil {
				return err
			}
		}
	}
	for file, text := range p.Texts {
		k.generated[file] = []byte(text)
	}
	for _, command := range l.commands {
		k.Programs.addCalled(command)
	}
	k.Argv, k.Env, k.Warnings = l.argv, append(k.Env, p.SetEnv...), l.warnings
	return k.route(l)
}

func (l *login) readEnvFile(p Profile) error {
	name := p.onHost(l.home, p.EnvFile)
	content, err := os.ReadFile(name)
	if p.EnvFile == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var file *envfile.File
	if err == nil {
		file, err = envfile.Parse(content)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	for name, value := range file.Values {
		if os.Getenv(name) == "" {
			l.fromFiles[name] = value
		}
	}
	return nil
}

// route lets the agent reach, and its keys go to, only where its requests go on the host.
func (k *Kit) route(l *login) error {
	k.Login = api.AgentLogin{Keys: l.keys, Hosts: l.hosts, Exclusive: !k.profile.ExchangesKey}
	if l.address != "" {
		address, err := url.Parse(l.address)
		if err != nil || address.Hostname() == "" || address.User != nil || address.Scheme != "https" && address.Scheme != "http" {
			return errors.New("the agent's base URL must be an http or https address with no login in it")
		}
		if ip := net.ParseIP(address.Hostname()); address.Hostname() == "localhost" || ip.IsLoopback() {
			return fmt.Errorf("the agent's base URL is on %s, which in a sandbox is the fork: give the server a name that the fork can be allowed", address.Hostname())
		}
		port := cmp.Or(address.Port(), map[string]string{"https": "443", "http": "80"}[address.Scheme])
		k.Login.Hosts, k.Login.Cleartext = []string{net.JoinHostPort(address.Hostname(), port)}, address.Scheme == "http"
	}
	if k.Egress = k.Login.Hosts; l.address == "" && len(l.keys) == 0 { // It may log in by itself.
		k.Egress = slices.Concat(k.Egress, k.profile.LoginHosts)
	}
	return nil
}
