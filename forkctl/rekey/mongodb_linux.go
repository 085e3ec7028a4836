package rekey

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.yaml.in/yaml/v3"
)

// mongoRelay connects its input and output to the port $1, since the image may have no shell for MongoDB, or a slow one.
// Not with cat, which may splice, and then keeps the pipe locked while it waits for the socket.
const mongoRelay = `command -v bash >/dev/null || { echo "ERROR: the image has no bash" >&2; exit 1; }
server=$server bash -c '` + prelude + `until { exec 3<>"/dev/tcp/127.0.0.1/$0"; } 2>/dev/null; do alive; nap; done
exec 4<&0; tee <&4 >&3 & input=$!; tee <&3 & wait -n; kill $input $! 2>/dev/null' "$1"
`

// mongoMaintenance runs the server on the data in $2 without authentication, on the container's loopback.
// storage.bson says how the files are laid out, which the options must repeat.
const mongoMaintenance = `layout=$(tr '\0\1' '01' <"$2/storage.bson" | tr -cd 'a-zA-Z01')
case $layout in *directoryPerDB01*) flags=--directoryperdb ;; *) flags= ;; esac
case $layout in *directoryForIndexes01*) flags="$flags --wiredTigerDirectoryForIndexes" ;; esac
"$program" --dbpath "$2" --port "$1" --bind_ip 127.0.0.1 --nounixsocket $flags \
	--setParameter ttlMonitorEnabled=false --setParameter diagnosticDataCollectionEnabled=false </dev/null >&2 &
server=$!
` + mongoRelay + `kill $server; wait`

const mongoMaintenancePort = "27717"

type mongoDB struct{}

// mongoConfig is what matters here of mongod.conf.
type mongoConfig struct {
	Net     struct{ Port string }
	Storage struct {
		DBPath string `yaml:"dbPath"`
	}
	Security struct {
		Authorization string
		KeyFile       string `yaml:"keyFile"`
	}
	Replication struct {
		ReplSetName string `yaml:"replSetName"`
	}
}

func (mongoDB) traits() traits {
	return traits{name: "MongoDB", data: mongoData, processes: []string{"mongod"}}
}

func (mongoDB) runs(s *server) bool { return s.isNamed("mongod") }

func (mongoDB) rekey(ctx context.Context, s *server, known *matcher) error {
	var config mongoConfig
	if err := readYAML(ctx, s, s.option("--config", "-f"), &config); err != nil {
		return err
	}
	var key yaml.Node
	if err := readYAML(ctx, s, cmp.Or(s.option("--keyFile"), config.Security.KeyFile), &key); err != nil {
		return err
	}
	for len(key.Content) > 0 { // The file holds a key, or a list of them.
		key = *key.Content[0]
	}
	if needsLogin := s.hasArg("--auth") || config.Security.Authorization == "enabled"; !needsLogin || key.Value != "" {
		err := s.converse(ctx, func(relay *session) error {
			return rekeyMongoUsers(ctx, mongoConn{relay}, strings.Join(strings.Fields(key.Value), ""), known)
		}, mongoRelay, cmp.Or(s.option("--port"), config.Net.Port, "27017"))
		if err == nil || errors.Is(err, errTooCostly) || ctx.Err() != nil {
			return err
		}
		if cmp.Or(s.option("--replSet"), config.Replication.ReplSetName) != "" {
			return err
		}
	} else if cmp.Or(s.option("--replSet"), config.Replication.ReplSetName) != "" {
		// Alone, a member would write without having replayed its oplog.
		return errors.New("it is in a replica set, and has no key file to log in with")
	}
	return s.maintain(ctx, func(relay *session) error { return rekeyMongoUsers(ctx, mongoConn{relay}, "", known) },
		mongoMaintenance, mongoMaintenancePort, cmp.Or(s.option("--dbpath"), config.Storage.DBPath, "/data/db"))
}

func readYAML(ctx context.Context, s *server, file string, into any) error {
	if file == "" {
		return nil
	}
	return s.converse(ctx, func(cat *session) error {
		if yaml.NewDecoder(io.LimitReader(cat, 64<<10)).Decode(into) != nil { // The cause may quote a key.
			return errors.New("its configuration or key file cannot be read as YAML")
		}
		return nil
	}, `exec cat -- "$1"`, file)
}

type mongoUser struct {
	User        string `bson:"user"`
	DB          string `bson:"db"`
	Credentials struct {
		SHA1   *mongoSCRAM `bson:"SCRAM-SHA-1"`
		SHA256 *mongoSCRAM `bson:"SCRAM-SHA-256"`
	} `bson:"credentials"`
}

type mongoSCRAM struct {
	Iterations int    `bson:"iterationCount"`
	Salt       string `bson:"salt"`
	StoredKey  string `bson:"storedKey"`
}

func rekeyMongoUsers(ctx context.Context, conn mongoConn, key string, known *matcher) error {
	if writable, err := conn.awaitPrimary(ctx); !writable {
		return err
	}
	if key != "" {
		if err := conn.logInAsMember(key); err != nil {
			return err
		}
	}
	var found struct {
		Users []mongoUser `bson:"users"`
	}
	if err := conn.call("admin", bson.D{{Key: "usersInfo", Value: bson.M{"forAllDBs": true}}, {Key: "showCredentials", Value: true}}, &found); err != nil {
		return err
	}
	for _, user := range found.Users {
		standIn, err := known.match(user.verifier())
		if standIn != nil {
			// It does not wait for a majority, which may need members that are not running.
			err = conn.call(user.DB, bson.D{
				{Key: "updateUser", Value: user.User}, {Key: "pwd", Value: string(standIn)}, {Key: "mechanisms", Value: user.mechanisms()},
				{Key: "writeConcern", Value: bson.M{"w": 1, "j": true}},
			}, &struct{}{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u mongoUser) mechanisms() (names []string) {
	if u.Credentials.SHA1 != nil {
		names = append(names, "SCRAM-SHA-1")
	}
	if u.Credentials.SHA256 != nil {
		names = append(names, "SCRAM-SHA-256")
	}
	return names
}

// verifier picks the cheaper of the two, which are of one password.
func (u mongoUser) verifier() verifier {
	scram, h, prepare := u.Credentials.SHA256, sha256.New, saslPrep
	if u.Credentials.SHA1 != nil {
		scram, h, prepare = u.Credentials.SHA1, sha1.New, func(password []byte) []byte { return mongoDigest(u.User, password) }
	}
	if scram == nil {
		return verifier{}
	}
	salt, _ := fromBase64(scram.Salt) // With a wrong one, nothing matches.
	return verifier{scram.StoredKey, func(password []byte) string {
		return toBase64(deriveSCRAM(h, prepare(password), salt, scram.Iterations).stored)
	}, 2 * min(scram.Iterations, maxRounds)}
}

func mongoDigest(user string, password []byte) []byte {
	return hex.AppendEncode(nil, sum(md5.New, []byte(user+":mongo:"), password))
}
