package rekey

import "strings"

// A signature is the entries that a data folder has, all of them. "a|b" is either, and "a*" is a prefix.
type signature []string

// In a container's writable layer, a folder holds only what the server has written to, so these ask for little.
var (
	postgresData = signature{"global", "pg_wal|pg_xlog", "PG_VERSION|postmaster.opts"}
	mysqlData    = signature{"ibdata1|aria_log_control|mysql.ibd", "mysql|ibtmp1"}
	mongoData    = signature{"WiredTiger.wt", "WiredTiger.turtle"}
	rabbitData   = signature{"msg_stores", "schema.DAT|cluster_nodes.config|node-type.txt|coordination|quorum"}
)

var dataDirs = []struct {
	engine string
	signature
}{
	{"PostgreSQL", postgresData}, {"MySQL or MariaDB", mysqlData}, {"MongoDB", mongoData}, {"RabbitMQ", rabbitData},
	{"ClickHouse", signature{"store", "metadata", "format_schemas|preprocessed_configs|flags"}},
	{"Elasticsearch or OpenSearch", signature{"node.lock", "_state|indices"}},
	{"Lucene", signature{"write.lock", "segments_*"}},
	{"etcd", signature{"snap", "wal"}},
	{"InfluxDB 2", signature{"influxd.bolt", "engine"}},
	{"InfluxDB 1", signature{"meta", "data", "wal"}},
	{"Prometheus", signature{"wal", "chunks_head|queries.active"}},
	{"Redis", signature{"appendonly.aof.manifest"}},
	{"LevelDB, RocksDB or Pebble", signature{"CURRENT", "MANIFEST-*"}},
	{"Badger", signature{"KEYREGISTRY", "MANIFEST"}},
	{"Kafka", signature{"meta.properties", "recovery-point-offset-checkpoint"}},
	{"Cassandra or ScyllaDB", signature{"commitlog", "data", "hints|saved_caches"}},
	{"SQL Server", signature{"master.mdf", "mastlog.ldf"}},
}

// EngineOf names the database whose own folder has these entries, or returns "".
func EngineOf(names []string) string {
	for _, dir := range dataDirs {
		if dir.matches(names) {
			return dir.engine
		}
	}
	return ""
}

// IsDataDir reports whether a folder with these entries is a database's own, whose files have checksums and must not be edited.
func IsDataDir(names []string) bool { return EngineOf(names) != "" }

func (s signature) matches(names []string) bool {
	for _, wanted := range s {
		if firstOf(wanted, names) == "" {
			return false
		}
	}
	return true
}

func firstOf(wanted string, names []string) string {
	for choice := range strings.SplitSeq(wanted, "|") {
		prefix, isPrefix := strings.CutSuffix(choice, "*")
		for _, name := range names {
			if name == choice || isPrefix && strings.HasPrefix(name, prefix) {
				return name
			}
		}
	}
	return ""
}
