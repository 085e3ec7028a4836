package scrub

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/testhost"
	"bulkhead/secretsfs"
)

// image is a folder that is laid out as a mounted image is.
type image struct {
	*testing.T
	root *os.Root
}

func newImage(t *testing.T, script string) image {
	root, err := os.OpenRoot(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { root.Close() })
	i := image{t, root}
	i.sh(script)
	return i
}

func (i image) sh(script string) {
	i.Helper()
	testhost.Shell(i, i.root.Name(), `mkdir -p repo docker; cd repo; put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "${@:2}" >"$1"; }
		tokens() { printf 'ghp_MadeUp0123456789ForTests01234567%s\n' $(seq "$@"); }; `+script)
}

func (i image) scan(known secretsfs.Known) *Report {
	report, err := Scan(i.Context(), i.root, Options{Known: known, Began: time.Now(), Explain: true})
	require.NoError(i, err)
	return report
}

// scrub does to the image what the preparation of a fork does, given its parent's stored values.
func (i image) scrub(stored ...string) {
	var state secretsfs.State
	for n, value := range stored {
		state.StandIns = append(state.StandIns, secretsfs.StandIn{Name: fmt.Sprint("KEY", n), Real: secretsfs.Value(value)})
	}
	report := i.scan(state.ForScrub())
	state.DrawStandIns(report.Found)
	require.NoError(i, report.Replace(i.Context(), i.root, state.Replacements()))
}

func open(report *Report) (places []string) {
	for _, finding := range report.Findings {
		if finding.Status == Open {
			places = append(places, finding.Rule+" "+finding.String())
		}
	}
	return places
}

func TestCredentialsGoAndOrdinaryWordsStay(t *testing.T) {
	i := newImage(t, `
		put compose.yaml 'image: elasticsearch' 'user: inventory_app' 'DB_PASSWORD: inventory_app' 'model: gpt-4o-mini'
		put ../docker/containers/$(printf %064d 1)/config.v2.json '{"Name":"/db","Config":{"Env":["DB_USER=inventory_app"]}}'
		put notes 'the password is Xk9bLmQ2vT7wZp, or Zp7wTv2QmLb9kX' 'and plain-words-too'
		put pids/products.csv 1001 1002; put tmp/server.pid 1
		cp compose.yaml ../before.yaml`)
	i.scrub("elasticsearch", "inventory_app", "neo4j/Xk9bLmQ2vT7wZp", `{"model": "gpt-4o-mini", "api_key": "Zp7wTv2QmLb9kX"}`, "plain-words-too")
	i.sh(`test "$(diff ../before.yaml compose.yaml | grep '^<')" = '< DB_PASSWORD: inventory_app'
		test "$(grep -cE 'Xk9b|Zp7w|plain' notes)" = 0; test -e pids/products.csv; test ! -e tmp/server.pid`)
}

func TestPulledLayersAreNotRead(t *testing.T) {
	i := newImage(t, `cd ../docker; db=image/overlay2
		for layer in pulled pushed built; do
			put overlay2/$layer/diff/token $(tokens 1000 1000)
			put $db/layerdb/sha256/$layer/cache-id $layer; put $db/layerdb/sha256/$layer/diff sha256:$layer
			put $db/imagedb/content/sha256/$layer-id '{"rootfs":{"diff_ids":["sha256:'$layer'"]}}'
		done
		put $db/distribution/v2metadata-by-diffid/sha256/pulled '[{"HMAC":""}]'
		put $db/distribution/v2metadata-by-diffid/sha256/pushed '[{"HMAC":"0a"}]'`)
	report := i.scan(secretsfs.Known{})
	var images []string
	for _, finding := range report.Findings {
		images = append(images, finding.Image)
	}
	require.Equal(t, []string{"built-id", "pushed-id"}, images)
	require.Equal(t, []string{"images whose layers came from a registry: 1"}, report.NotRead)
}

func TestWhatIsNotReadInFullIsOpen(t *testing.T) {
	i := newImage(t, `tokens 1000 2001 >one; put .git/objects/pack/a.pack damaged`)
	report := i.scan(secretsfs.Known{})
	require.Equal(t, []string{"unreadable-git-objects .git/objects/pack/a.pack", "too-many-findings one"}, open(report))

	known := secretsfs.Known{Accepted: []string{report.Findings[0].Fingerprint}}
	require.Equal(t, []string{"too-many-findings one"}, open(i.scan(known)), "accepting one accepts no other")

	known.Masks = []string{"one"}
	require.Empty(t, open(i.scan(known)))
}

func TestOnlyMySQLsOwnKeysAreLetPass(t *testing.T) {
	i := newImage(t, `key() { put $1 '-----BEGIN PRIVATE KEY-----' "$(head -c 96 /dev/urandom | base64)" '-----END PRIVATE KEY-----'; }
		mkdir -p pg/global pg/pg_wal my/mysql; touch pg/PG_VERSION my/ibdata1; key pg/server.key; key my/server-key.pem`)
	require.Equal(t, []string{"private-key pg/server.key"}, open(i.scan(secretsfs.Known{})))
}
