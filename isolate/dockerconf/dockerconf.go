// Package dockerconf carries the settings of the host's Docker over to the daemons in cells.
package dockerconf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"bulkhead/internal/text"
)

// HostDir is where a Docker daemon keeps its settings.
const HostDir = "/etc/docker"

// Settings have daemon.json's names in JSON, and those of config.toml's [docker] in TOML.
type Settings struct {
	RegistryMirrors    []string          `json:"registry-mirrors,omitempty"      toml:"registry_mirrors"`
	InsecureRegistries []string          `json:"insecure-registries,omitempty"   toml:"insecure_registries"`
	MTU                int               `json:"mtu,omitempty"                   toml:"mtu"`
	AddressPools       []Pool            `json:"default-address-pools,omitempty" toml:"address_pools"`
	LogOptions         map[string]string `json:"log-opts,omitempty"              toml:"log_options"`
	Proxies            Proxies           `json:"proxies,omitzero"                toml:"proxies"`
	// CertsDir holds a folder of certificates for each registry.
	CertsDir string `json:"-" toml:"certs_dir"`
}

// Pool is a range from which networks get their subnets.
type Pool struct {
	Base netip.Prefix `json:"base" toml:"base"`
	Size int          `json:"size" toml:"size"`
}

// Proxies are for the daemon's own requests, such as pulls.
type Proxies struct {
	HTTP   string `json:"http-proxy"  toml:"http"`
	HTTPS  string `json:"https-proxy" toml:"https"`
	Except string `json:"no-proxy"    toml:"except"`
}

// Read returns the settings of the Docker whose configuration is in dir. After an error they hold none of daemon.json's.
func Read(dir string) (Settings, error) {
	none := Settings{CertsDir: filepath.Join(dir, "certs.d")}
	path := filepath.Join(dir, "daemon.json")
	content, err := os.ReadFile(path)
	if content = bytes.TrimSpace(text.Decode(content)); errors.Is(err, fs.ErrNotExist) || err == nil && len(content) == 0 {
		return none, nil
	}
	host := struct {
		Settings
		LogDriver string `json:"log-driver"`
	}{Settings: none}
	if err == nil {
		err = json.Unmarshal(content, &host)
	}
	if err == nil {
		err = host.Check()
	}
	if err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	if host.LogDriver != "" && host.LogDriver != "json-file" && host.LogDriver != "local" {
		host.LogOptions = nil // A cell logs to json-file, which would refuse another driver's options.
	}
	return host.Settings, nil
}

// Check refuses the likely mistakes that would keep dockerd from starting.
func (s Settings) Check() error {
	for _, mirror := range s.RegistryMirrors {
		if address, err := url.Parse(mirror); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return errors.New("a registry mirror must be a URL, such as https://mirror.example.com")
		}
	}
	for _, pool := range s.AddressPools {
		if !pool.Base.IsValid() || pool.Size < pool.Base.Bits() || pool.Size > pool.Base.Addr().BitLen() {
			return errors.New("an address pool needs a base, such as 10.200.0.0/16, and the size of its subnets, such as 24")
		}
	}
	if s.MTU < 0 {
		return errors.New("the MTU cannot be negative")
	}
	return nil
}

// Offline returns the settings for a cell without a link, which gets no way to a registry and no credential.
func (s Settings) Offline() Settings {
	return Settings{AddressPools: s.AddressPools, LogOptions: s.LogOptions}
}

// LoopbackPorts are those of the mirrors, registries and proxies that are on the host's loopback.
func (s Settings) LoopbackPorts() (ports []uint16) {
	for _, address := range slices.Concat(s.RegistryMirrors, s.InsecureRegistries, []string{s.Proxies.HTTP, s.Proxies.HTTPS}) {
		usual := uint16(80)
		if strings.HasPrefix(address, "https:") {
			usual = 443
		}
		if port, ok := LoopbackPort(address, usual); ok {
			ports = append(ports, port)
		}
	}
	return ports
}

// LoopbackPort returns the port of a URL or HOST:PORT, if that is on localhost.
func LoopbackPort(address string, usual uint16) (uint16, bool) {
	if !strings.Contains(address, "://") {
		address = "tcp://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() != "localhost" && parsed.Hostname() != "127.0.0.1" {
		return 0, false
	}
	if parsed.Port() == "" {
		return usual, usual != 0
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	return uint16(port), err == nil && port != 0
}

// Environment has the proxies, which daemon.json takes only from Docker 23 on.
func (s Settings) Environment() (variables []string) {
	for name, value := range map[string]string{"HTTP_PROXY": s.Proxies.HTTP, "HTTPS_PROXY": s.Proxies.HTTPS, "NO_PROXY": s.Proxies.Except} {
		if value != "" {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}

// DaemonJSON adds the settings to a cell's own. With a valid gateway, host-gateway means that address.
func (s Settings) DaemonJSON(own string, gateway netip.Addr) ([]byte, error) {
	var members map[string]json.RawMessage
	var defaults Settings
	if err := errors.Join(json.Unmarshal([]byte(own), &members), json.Unmarshal([]byte(own), &defaults)); err != nil {
		return nil, err
	}
	options := map[string]string{}
	maps.Copy(options, defaults.LogOptions)
	maps.Copy(options, s.LogOptions)
	s.LogOptions, s.Proxies = options, Proxies{}
	added, err := json.Marshal(struct {
		Settings
		Gateway netip.Addr `json:"host-gateway-ip,omitzero"`
	}{s, gateway})
	if err == nil {
		err = json.Unmarshal(added, &members)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(members)
}

// Certificates returns the content of each file in CertsDir, under REGISTRY/NAME.
func (s Settings) Certificates() map[string]string {
	if s.CertsDir == "" {
		return nil
	}
	files, _ := fs.Glob(os.DirFS(s.CertsDir), "*/*") // The pattern is well formed.
	contents := map[string]string{}
	for _, name := range files {
		if slices.Contains([]string{".crt", ".cert", ".key"}, filepath.Ext(name)) {
			if content, err := os.ReadFile(filepath.Join(s.CertsDir, name)); err == nil {
				contents[name] = string(content)
			}
		}
	}
	return contents
}
