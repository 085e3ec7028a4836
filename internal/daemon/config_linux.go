package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"bulkhead/forkctl/volume"
	"bulkhead/internal/preview"
	"bulkhead/internal/text"
	"bulkhead/internal/webhook"
	"bulkhead/isolate/dockerconf"
)

// config is ROOT/config.toml, which need not exist.
type config struct {
	Pool struct {
		// Dir is an existing folder on btrfs or XFS; by default the pool is a file under the root.
		Dir     string `toml:"dir"`
		MaxSize size   `toml:"max_size"`
	} `toml:"pool"`
	Checkpoints struct {
		Every time.Duration `toml:"every"`
	} `toml:"checkpoints"`
	Forks   forkConfig `toml:"forks"`
	Network struct {
		Subnet netip.Prefix `toml:"subnet"`
	} `toml:"network"`
	Metrics struct {
		// Address is where Prometheus may scrape; by default nothing listens.
		Address string `toml:"address"`
	} `toml:"metrics"`
	Webhook struct {
		URL webhook.URL `toml:"url"`
	} `toml:"webhook"`
	Preview preview.Config      `toml:"preview"`
	Docker  dockerconf.Settings `toml:"docker"`
	Egress  egressConfig        `toml:"egress"`
	Policy  struct {
		ForkPreset           string `toml:"fork_preset"`
		GrandPreset          string `toml:"grand_preset"`
		GrandContainerPreset string `toml:"grand_container_preset"`
	} `toml:"policy"`
}

func loadConfig(root string) (config, error) {
	var c config
	c.Checkpoints.Every, c.Forks = time.Hour, defaultForkConfig()
	c.Network.Subnet = netip.MustParsePrefix("198.19.0.0/16")
	c.Policy.ForkPreset, c.Policy.GrandPreset, c.Policy.GrandContainerPreset = "fork", "grand", "read-only"
	var err error
	if c.Docker, err = dockerconf.Read(dockerconf.HostDir); err != nil { // That file must not keep production down.
		slog.Warn("repos do not get the host's Docker settings", "error", err)
	}

	path := filepath.Join(root, "config.toml")
	content, err := readConfig(path)
	if err != nil {
		return c, err
	}
	found, err := toml.Decode(string(text.Decode(content)), &c)
	_, badPreview := c.Preview.Site()
	switch subnet := c.Network.Subnet; {
	case err != nil:
		return c, fmt.Errorf("%s: %w", path, err)
	case len(found.Undecoded()) > 0:
		return c, fmt.Errorf("%s: there is no setting %q", path, found.Undecoded()[0].String())
	case !subnet.Addr().Is4() || subnet.Bits() != 16 || subnet != subnet.Masked():
		return c, fmt.Errorf("%s: network.subnet must be an IPv4 /16, such as 198.19.0.0/16", path)
	case c.Checkpoints.Every != 0 && c.Checkpoints.Every < time.Second:
		return c, fmt.Errorf(`%s: checkpoints.every must be a time such as "1h", or "0s" for none`, path)
	case c.Docker.Check() != nil:
		return c, fmt.Errorf("%s: under [docker], %w", path, c.Docker.Check())
	case !c.Forks.valid():
		return c, fmt.Errorf("%s: the limits under [forks] must be above 0, and the weights at most 10000", path)
	case c.Metrics.Address != "" && !strings.Contains(c.Metrics.Address, ":"):
		return c, fmt.Errorf("%s: metrics.address needs a port, as in 127.0.0.1:9464", path)
	case c.Preview != (preview.Config{}) && badPreview != nil:
		return c, fmt.Errorf("%s: %w", path, badPreview)
	case c.Pool.Dir != "" && !filepath.IsAbs(c.Pool.Dir):
		return c, fmt.Errorf("%s: pool.dir must be an absolute path", path)
	}
	return c, nil
}

// readConfig takes a missing file for an empty one, unless another seems meant to be it: its limits would be lost without a word.
func readConfig(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return content, err
	}
	dir, want := filepath.Split(path)
	entries, _ := os.ReadDir(dir) // The folder may not exist either.
	for _, entry := range entries {
		if name := entry.Name(); name == want {
			return nil, fmt.Errorf("%s is a symlink to a file that does not exist", path)
		} else if strings.TrimSuffix(strings.ToLower(name), ".txt") == want {
			return nil, fmt.Errorf("%s%s would not be read; rename it to %s", dir, name, want)
		}
	}
	return nil, nil
}

func (c config) pool(root string) volume.PoolConfig {
	pool := volume.PoolConfig{Dir: c.Pool.Dir, MaxExpendable: int64(c.Forks.DiskTogether)}
	if pool.Dir == "" {
		pool.Dir, pool.BackingFile, pool.MaxSize = filepath.Join(root, "pool"), filepath.Join(root, "pool.img"), int64(c.Pool.MaxSize)
	}
	return pool
}
