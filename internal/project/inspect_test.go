package project_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"bulkhead/internal/project"
)

type files map[string]string

// folder writes files below TOP/My Shop. Text that starts with "-> " makes a
// symlink, and TOP in a text stands for the folder's parent.
func folder(t *testing.T, content files) string {
	t.Helper()
	top := t.TempDir()
	dir := filepath.Join(top, "My Shop")
	require.NoError(t, os.Mkdir(dir, 0o755))
	for name, text := range content {
		path, text := filepath.Join(dir, name), strings.ReplaceAll(text, "TOP", top)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

func web(fields string) string { return "services: {web: {image: app, " + fields + "}}\n" }

func TestNameImagesAndVolumes(t *testing.T) {
	t.Setenv("TAG", "from-the-host")
	t.Setenv("COMPOSE_PROJECT_NAME", "from-the-host")
	const plain = `services: {db: {image: "pg:${TAG:-15}", volumes: ["data:/d"]}}` + "\nvolumes: {data: {}}\n"
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"no compose file":     {files{"../compose.yaml": plain, "sub/compose.yaml": plain}, ` [] []`},
		"host is ignored":     {files{"compose.yaml": plain}, `myshop [{db [pg:15]}] [myshop_data]`},
		"BOM and CRLF":        {files{"docker-compose.yml": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), ".env": "\ufeffTAG=16\r\n"}, `myshop [{db [pg:16]}] [myshop_data]`},
		"UTF-16":              {files{"compose.yaml": utf16(plain), ".ENV/x": "", "docs/Compose.yaml": ""}, `myshop [{db [pg:15]}] [myshop_data]`},
		"file in a subfolder": {files{"deploy/a.yml": plain, "b.yml": web(""), ".env": "COMPOSE_FILE=deploy/a.yml:b.yml", "deploy/.env": "TAG=17"}, `deploy [{db [pg:17]} {web [app]}] [deploy_data]`},
		"name in the file":    {files{"compose.yaml": "name: prod\n" + plain}, `prod [{db [pg:15]}] [prod_data]`},
		"name in .env":        {files{"compose.yaml": "name: prod\n" + plain, ".env": "COMPOSE_PROJECT_NAME=env"}, `env [{db [pg:15]}] [env_data]`},
		".env is a folder":    {files{"compose.yaml": plain, ".env/bin/python": ""}, `myshop [{db [pg:15]}] [myshop_data]`},
		"override":            {files{"compose.yaml": plain, "compose.override.yaml": "volumes: {data: {name: kept}}"}, `myshop [{db [pg:15]}] [kept]`},
		"COMPOSE_FILE":        {files{"a.yml": plain, "b.yml": web(""), ".env": "COMPOSE_FILE=a.yml:b.yml"}, `myshop [{db [pg:15]} {web [app]}] [myshop_data]`},
		"built, and profile":  {files{"compose.yaml": "services: {job: {build: ., profiles: [x]}}"}, `myshop [{job [myshop-job myshop_job]}] []`},
		"our variables":       {files{"compose.yaml": web(`environment: {A: "${BULKHEAD_SECRET_A:?}", B: "${REDIACC_NETWORK_ID:?}"}`)}, `myshop [{web [app]}] []`},
		"hook's variables":    {files{"Bulkheadfile": "", "compose.yaml": web(`hostname: "${H:?}"`), "db/compose.yaml": plain}, ` [{db [pg:15]}] [db_data]`},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := project.Inspect(t.Context(), folder(t, test.files))
			require.NoError(t, err)
			if got := fmt.Sprintf("%s %v %v", p.Name, p.Images, p.Volumes); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestBrokenProjectIsOneLine(t *testing.T) {
	for cause, content := range map[string]files{
		"line 2":                            {"compose.yaml": "services:\n\tweb: {}"},
		"imgae is not a field":              {"compose.yaml": "services: {web: {imgae: app}}"},
		"empty":                             {"compose.yaml": ""},
		"PASSWORD":                          {"compose.yaml": web(`hostname: "${PASSWORD:?}"`)},
		"undefined volume":                  {"compose.yaml": web(`volumes: ["data:/d"]`)},
		`"app.env"`:                         {"compose.yaml": web(`env_file: app.env`)},
		"gone.yaml":                         {"compose.yaml": "include: [gone.yaml]"},
		"rename it to docker-compose.yml":   {"Docker-Compose.YML": web("")},
		"rename it to compose.override.yml": {"db/compose.yml": web(""), "db/Compose.Override.yml": "", "db/bulkheadfile": ""},
		"rename it to .env":                 {"compose.yaml": web(""), ".ENV": ""},
		"rename it to Bulkheadfile":         {"db/Bulkheadfile.txt": ""},
		`.env": it is UTF-16`:               {"compose.yaml": web(""), ".env": utf16("A=1\r\n")},
		`vars": it is UTF-16`:               {"compose.yaml": web("env_file: vars"), "vars": utf16("A=1\r\n"), "Bulkheadfile": ""},
		"unterminated":                      {"compose.yaml": web(""), ".env": "A=\"open\n\x1b[2J"},
		"no such file or d":                 {".env": "COMPOSE_FILE=gone.yaml"},
	} {
		dir := folder(t, content)
		_, err := project.Inspect(t.Context(), dir)
		if text := fmt.Sprint(err); !strings.Contains(text, cause) || !strings.Contains(text, dir) || strings.ContainsAny(text, "\n\x1b") {
			t.Errorf("got %q, want one line with the file and %q", text, cause)
		}
	}
}

func TestOutsidePaths(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for name, test := range map[string]struct {
		files files
		want  []string // Use, host path, and the grant or new spelling that cures it.
	}{
		"inside or provided": {files{
			"compose.yaml": web(`build: {context: ., additional_contexts: {a: "docker-image://x"}}, env_file: [{path: ../none, required: false}], volumes: [
				"./data:/a", ".:/b", "${PWD}/x:/c", "/repo/x:/d", "${BULKHEAD_WORKING_DIR}/x:/e", "./link/x:/f", "./loop:/g",
				"/etc/localtime:/etc/localtime:ro", "/usr/share/zoneinfo/UTC:/h", "/var/run/docker.sock:/i", "/anonymous"]`),
			"link": "-> data", "loop": "-> loop", "unused": "-> /usr/bin/python3",
		}, nil},
		"binds": {files{"compose.yaml": web(`volumes: ["/srv/a:/a", "/srv/b/:/b:ro", "../c:/c", "~/d:/d", "${HOME}/e:/e", "/repository:/f", "/usr/share/zoneinfo/../x:/g"]`)}, []string{
			"bind /srv/a /srv/a", "bind /srv/b /srv/b:ro", "bind TOP/c", "bind /home/me/d", "bind /home/me/e", "bind /repository /repository", "bind /usr/share/x /usr/share/x",
		}},
		"back into the folder": {files{"compose.yaml": web(`volumes: ["TOP/My Shop/a:/a", "../My Shop/b:/b", "./abs/new:/c"]`), "abs": "-> TOP/My Shop/c", "c/f": ""}, nil},
		"what no grant gives": {files{"compose.yaml": web(`volumes: ["/:/a:ro", "/proc:/b", "/var/lib:/c", "/var/log:/d:ro"]`)}, []string{
			"bind /", "bind /proc", "bind /var/lib", "bind /var/log /var/log:ro",
		}},
		"symlinks": {files{"compose.yaml": web(`volumes: ["./a/b/x:/a"]`), "a": "-> sub", "sub/b": "-> ../../big", "../big/x": "", ".env": "-> ../env", "../env": ""}, []string{
			"env_file TOP/env", "bind TOP/big/x",
		}},
		"other uses": {files{
			"compose.yaml": "include: [../inc.yaml]\n" + web(`volumes: ["vol:/v", "nfs:/n"], env_file: /etc/app.env, secrets: [s], configs: [c], build: ../src, extends: {file: ../base.yaml, service: web}`) +
				"volumes: {vol: {driver_opts: {type: none, o: bind, device: /srv/v}}, nfs: {driver_opts: {type: nfs, device: ':/x'}}}\n" +
				"secrets: {s: {file: ../s}}\nconfigs: {c: {file: /etc/c}}",
			"../inc.yaml": "services: {}", "../base.yaml": web(""),
		}, []string{
			"include TOP/inc.yaml", "compose file TOP/base.yaml", "volume device /srv/v", "env_file /etc/app.env", "config file /etc/c", "build context TOP/src", "secret file TOP/s",
		}},
		"included file": {files{"compose.yaml": "include: [sub/c.yaml]", "sub/c.yaml": web(`volumes: ["../ok:/a", "../../no:/b"]`)}, []string{"bind TOP/no"}},
		"hooked subfolder": {files{"app/Rediaccfile": "", "app/compose.yaml": web(`volumes: ["../ok:/a", "${SET_BY_HOOK}/x:/b", "/srv:/c"]`)}, []string{
			"bind /srv /srv",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := folder(t, test.files)
			p, err := project.Inspect(t.Context(), dir)
			require.NoError(t, err)
			var got []string
			for _, o := range p.OutsidePaths {
				cure := o.Relative
				if o.Grantable() {
					cure = o.Grant()
				}
				if !strings.Contains(o.String(), o.Written) || !strings.Contains(o.Remedy(), cure) || o.HostPath == "/" && strings.Contains(o.Remedy(), "--") {
					t.Errorf("unhelpful: %s; %s", o, o.Remedy())
				}
				got = append(got, strings.TrimSpace(strings.ReplaceAll(fmt.Sprint(o.Use, " ", o.HostPath, " ", cure), filepath.Dir(dir), "TOP")))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestAnIncludeThatIsAPipeIsRefused(t *testing.T) {
	for _, content := range []files{{"compose.yaml": "include: [pipe]"}, {".env": "COMPOSE_FILE=pipe"}} {
		dir := folder(t, content)
		require.NoError(t, exec.Command("mkfifo", filepath.Join(dir, "pipe")).Run())
		if _, err := project.Inspect(t.Context(), dir); !strings.Contains(fmt.Sprint(err), "is a FIFO") {
			t.Errorf("%v: %v", content, err)
		}
	}
}
