package rekey

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIsDataDir(t *testing.T) {
	for names, want := range map[string]bool{
		"PG_VERSION base global pg_wal postgresql.conf":      true,
		"aria_log_control ibdata1 mysql .my-healthcheck.cnf": true,
		"auto.cnf ibdata1 mysql mysql.ibd":                   true,
		"WiredTiger WiredTiger.turtle WiredTiger.wt":         true,
		"msg_stores quorum schema.DAT":                       true,
		"000005.log CURRENT LOCK MANIFEST-000004":            true,
		"appendonly.aof.1.base.rdb appendonly.aof.manifest":  true,
		"":                              false,
		"PG_VERSION compose.yaml":       false,
		"compose.yaml mysql postgres":   false,
		"CURRENT MANIFEST.in README.md": false,
		"data meta store":               false,
	} {
		assert.Equal(t, want, IsDataDir(strings.Fields(names)), names)
	}
}
