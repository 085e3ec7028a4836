package rekey

import (
	"slices"
	"strings"
)

// A signature is the entries that a data folder has, all of them. "a|b" is either, and "a*" is a prefix.
type signature []string

// In a container's writable layer, a folder holds only what the server has written to, so these ask for little.
var (
	postgresData = signature{"global", "pg_wal|pg_xlog", "PG_VERSION|postmaster.opts"}
	mysqlData    = signature{"ibdata1|aria_log_control|mysql.ibd", "mysql|ibtmp1"}
	mongoData    = signature{"WiredTiger.wt", "WiredTiger.turtle"}
	rabbitData   = signature{"msg_stores", "schema.DAT|cluster_nodes.config|node-type.txt|coordination|quorum"}
)

var dataDirs = []signature{
	postgresData, mysqlData, mongoData, rabbitData,
	{"store", "metadata", "format_schemas|preprocessed_configs|flags"}, // ClickHouse
	{"node.lock", "_state|indices"},                                    // Elasticsearch, OpenSearch
	{"write.lock", "segments_*"},                                       // Lucene, as in Solr
	{"snap", "wal"},                                                    // etcd's member folder
	{"influxd.bolt", "engine"},                                         // InfluxDB 2
	{"meta", "data", "wal"},                                            // InfluxDB 1
	{"wal", "chunks_head|queries.active"},                              // Prometheus
	{"appendonly.aof.manifest"},                                        // Redis, Valkey
	{"CURRENT", "MANIFEST-*"},                                          // LevelDB, RocksDB, Pebble
	{"KEYREGISTRY", "MANIFEST"},                                        // Badger
	{"meta.properties", "recovery-point-offset-checkpoint"},            // Kafka
	{"commitlog", "data", "hints|saved_caches"},                        // Cassandra, ScyllaDB
	{"master.mdf", "mastlog.ldf"},                                      // SQL Server
}

// IsDataDir reports whether a folder with these entries is a database's own, whose files have checksums and must not be edited.
func IsDataDir(names []string) bool {
	return slices.ContainsFunc(dataDirs, func(s signature) bool { return s.matches(names) })
}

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
