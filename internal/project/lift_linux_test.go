package project_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/forkctl/seed"
	"bulkhead/internal/project"
	"bulkhead/secretsfs"
)

// lifted imports dir, and returns the repo's folder, its secrets as "mode value", and the warnings.
func lifted(t *testing.T, dir string, evenIfMounted bool) (repo string, secrets map[string]string, warnings []string) {
	t.Helper()
	p, err := project.Inspect(t.Context(), dir)
	require.NoError(t, err)
	_, warnings, err = p.Lift(t.Context(), evenIfMounted)
	require.NoError(t, err)
	var stream bytes.Buffer
	_, err = p.Pack(t.Context(), &stream, project.PackOptions{})
	require.NoError(t, err)
	repo, secrets = t.TempDir(), map[string]string{}
	root, err := os.OpenRoot(repo)
	require.NoError(t, err)
	defer root.Close()
	_, err = seed.Unpack(t.Context(), &stream, seed.Target{Repo: root, Secrets: func(stored map[string]secretsfs.Secret) error {
		for key, secret := range stored {
			secrets[key] = fmt.Sprintf("%s %s", secret.Mode, []byte(secret.Value))
		}
		return nil
	}})
	require.NoError(t, err)
	return repo, secrets, warnings
}

// Values that must be lifted start with "canary", and those that must stay with "stays".
func TestLift(t *testing.T) {
	const secret = "secrets: {pw: {file: ./db/pw.txt}}\n"
	large := "canary" + strings.Repeat("x", secretsfs.MaxFileSize-6)
	for name, test := range map[string]struct {
		files         files
		evenIfMounted bool
		want          map[string]string
		warning       string
	}{
		"one name in three files": {
			files: files{
				"compose.yaml": "services: {a: {image: a, env_file: [a.env, same.env]}, b: {image: b, env_file: b/vars}}",
				".env":         "DB_PASSWORD=canary1\n", "a.env": "DB_PASSWORD=canary2\nURL=pg://u:${DB_PASSWORD}@db\n", "same.env": "DB_PASSWORD=canary1", "b/vars": "DB_PASSWORD=canary3\ndb.password=canary4\n",
			},
			want: map[string]string{"DB_PASSWORD": "env canary1", "A_ENV_DB_PASSWORD": "env canary2", "B_VARS_DB_PASSWORD": "env canary3", "B_VARS_DB_PASSWORD_2": "env canary4"},
		},
		"a raw .env": {
			files: files{"compose.yaml": web("env_file: [{path: .env, format: raw}]"), ".env": "A_TOKEN=canary$x\nB_TOKEN='canary'\n"},
			want:  map[string]string{"A_TOKEN": "env canary$x", "B_TOKEN": "env 'canary'"},
		},
		"a raw .env that is also interpolated": {
			files: files{"compose.yaml": web(`env_file: [{path: .env, format: raw}], environment: {A: "${A_TOKEN}", B: "${B_TOKEN}"}`), ".env": "A_TOKEN=canary\nB_TOKEN='stays'\n"},
			want:  map[string]string{"A_TOKEN": "env canary"}, warning: "B_TOKEN stays in .env",
		},
		"a file in both formats": {
			files: files{"compose.yaml": "services: {a: {image: a, env_file: v}, b: {image: b, env_file: [{path: v, format: raw}]}}", "v": "A_TOKEN=canary\nB_TOKEN='stays'\n"},
			want:  map[string]string{"A_TOKEN": "env canary"}, warning: "gets two values",
		},
		"made from a variable that .env overrides": {
			files: files{"compose.yaml": web("env_file: v"), ".env": "PART=1\n", "v": "PART=2\nA_TOKEN=stays${PART}\n"}, warning: "names a variable",
		},
		"a label": {
			files: files{"compose.yaml": web(`labels: {a: "${A_TOKEN}"}, command: [run, "${B_TOKEN}"]`), ".env": "A_TOKEN=stays\nB_TOKEN='canary 2'\n"},
			want:  map[string]string{"B_TOKEN": "env canary 2"}, warning: "services.web.labels.a",
		},
		"needed to load": {
			files: files{"compose.yaml": web(`ports: ["${A_TOKEN}:80"], environment: [B_TOKEN]`), ".env": "A_TOKEN=54321\nB_TOKEN=canary\n"},
			want:  map[string]string{"B_TOKEN": "env canary"}, warning: "needs its value to load",
		},
		"a secret from the environment": {
			files: files{"compose.yaml": web("secrets: [pw]") + "secrets: {pw: {environment: A_TOKEN}}", ".env": "A_TOKEN=stays\n"}, warning: "secrets.pw.environment",
		},
		"a profile that is off, and an include": {
			files: files{
				"compose.yaml": "include: [sub/compose.yaml]\n" + web("profiles: [x], env_file: v"), "v": "A_TOKEN=canary1",
				"sub/compose.yaml": `services: {s: {image: s, env_file: .env, labels: ["${C_TOKEN}"]}}`, "sub/.env": "B_TOKEN=canary2\nC_TOKEN=stays\n",
			},
			want: map[string]string{"A_TOKEN": "env canary1", "B_TOKEN": "env canary2"}, warning: "C_TOKEN stays in sub/.env",
		},
		"a stack in a subfolder": {
			files: files{"db/Bulkheadfile": "", "db/compose.yaml": web("environment: [A_TOKEN], env_file: ../v"), "db/.env": "A_TOKEN=canary1\n", "v": "B_TOKEN=canary2\n"},
			want:  map[string]string{"A_TOKEN": "env canary1", "B_TOKEN": "env canary2"},
		},
		"read by the program": {
			files: files{"compose.yaml": web(`volumes: [".:/app"], environment: [B_TOKEN]`), ".env": "A_TOKEN=stays\nB_TOKEN=canary\n"},
			want:  map[string]string{"B_TOKEN": "env canary"}, warning: `A_TOKEN stays in .env, and so in the image: service "web" mounts the file`,
		},
		"read by the program of a scratch repo": {
			files: files{"compose.yaml": web(`volumes: [".:/app"]`), ".env": "A_TOKEN=canary\n"}, evenIfMounted: true,
			want: map[string]string{"A_TOKEN": "env canary"}, warning: "now has references",
		},
		"a secret file behind a link": {
			files: files{"compose.yaml": web("secrets: [pw]") + secret, "db/pw.txt": "-> real", "db/real": large},
			want:  map[string]string{"DB_REAL": "file " + large},
		},
		"secret files that hold a name or a certificate": {
			files: files{
				"compose.yaml": web("secrets: [postgres_user, ca, db_password]") + "secrets: {postgres_user: {file: u}, ca: {file: ca.pem}, db_password: {file: db.txt}}",
				"u":            "stays\n", "ca.pem": "-----BEGIN CERTIFICATE-----\nstays", "db.txt": "canary\n",
			},
			want: map[string]string{"DB_TXT": "file canary\n"},
		},
		"a secret file that a build reads": {
			files: files{"compose.yaml": web("secrets: [pw], build: {context: ., secrets: [pw]}") + secret, "db/pw.txt": "stays"}, warning: "the build of service",
		},
		"a secret file in a bind": {
			files: files{"compose.yaml": web(`secrets: [pw], volumes: ["./db:/db"]`) + secret, "db/pw.txt": "stays"}, warning: "mounts the file",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := folder(t, test.files)
			repo, secrets, warnings := lifted(t, dir, test.evenIfMounted)
			require.Len(t, secrets, len(test.want), warnings)
			for key, want := range test.want {
				require.Equal(t, want, secrets[key], key)
			}
			require.Contains(t, strings.Join(warnings, "\n"), test.warning)
			require.Equal(t, test.warning == "", len(warnings) == 0, warnings)
			require.NoError(t, fs.WalkDir(os.DirFS(repo), ".", func(name string, _ fs.DirEntry, err error) error {
				after, _ := os.ReadFile(filepath.Join(repo, name)) // A folder reads as nothing.
				before, _ := os.ReadFile(filepath.Join(dir, name))
				require.NotContains(t, string(after), "canary", name)
				require.Equal(t, bytes.Contains(before, []byte("stays")), bytes.Contains(after, []byte("stays")), name)
				return err
			}))
		})
	}
}
