package daemon

import (
	"fmt"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
)

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const works = "7 [a.example.com] <nil>"
	for script, want := range map[string]string{
		`cp clean config.toml`:                                 works,
		`sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' clean >config.toml`: works,
		`sed 's/$/\r/' clean | iconv -t UTF-16 >config.toml`:   works,
		`sed s/count/Count/ clean >config.toml`:                works,
		`sed s/ceiling/cieling/ clean >config.toml`:            `no setting "egress.cieling"`,
		`sed s/forks/fork/ clean >config.toml`:                 `no setting "fork"`,
		`cp clean Config.TOML`:                                 "Config.TOML would not be read; rename it to config.toml",
		`cp clean config.toml.txt`:                             "rename it to config.toml",
		`ln -s gone config.toml`:                               "a symlink to a file that does not exist",
	} {
		dir := t.TempDir()
		testhost.Shell(t, dir, `printf '[forks]\ncount = 7\n[egress]\nceiling = ["a.example.com"]\n' >clean; `+script)
		c, err := loadConfig(dir)
		if got := fmt.Sprint(c.Forks.Count, c.Egress.Ceiling, err); !strings.Contains(got, want) {
			t.Errorf("after %s: %s, want %s", script, got, want)
		}
	}
}
