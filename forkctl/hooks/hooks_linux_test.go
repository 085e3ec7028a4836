package hooks

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
)

// run makes a folder with a script, and runs a hook there. docker only says that it was called.
func run(t *testing.T, hook Hook, script string) string {
	t.Helper()
	top := t.TempDir()
	dir := filepath.Join(top, "my repo")
	testhost.Shell(t, top, `printf '#!/bin/sh\necho docker "$@"' >docker; chmod +x docker; mkdir "my repo"; cd "my repo"; `+script)
	files, err := Find(t.Context(), dir)
	if err != nil {
		return "failed: " + err.Error()
	}
	argv := hook.Command(files)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + top + ":" + os.Getenv("PATH"), "TMPDIR=" + top, "LANG=C.UTF-8"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		output = append([]byte("failed: "), output...)
	}
	return strings.TrimSpace(strings.ReplaceAll(string(output), dir, "/repo"))
}

func TestHookFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `echo 'word=scrubbed' >lib.sh; printf '#!/bin/bash\n. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"\nfork() {\n echo $word $PWD\n}\n' >clean; `
	for script, want := range map[string]string{
		`cp clean Bulkheadfile`:                                                      "^scrubbed /repo$",
		`cp clean bULKheadFILE`:                                                      "^scrubbed /repo$",
		`sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' clean >Bulkheadfile`:                      "^scrubbed /repo$",
		`tr '\n' '\r' <clean >Bulkheadfile`:                                          "^scrubbed /repo$",
		`ln -s clean Bulkheadfile`:                                                   "^scrubbed /repo$",
		`(cat clean; echo hook=https://example.com) >Bulkheadfile`:                   "^scrubbed /repo$",
		`mkdir -- $'-a\n\xff'; cp lib.sh ./-a*; cp clean ./$'-a\n\xff'/Bulkheadfile`: "^scrubbed /repo/-a",
		`iconv -t UTF-16 clean >Bulkheadfile`:                                        "^failed.*Bulkheadfile is UTF-16",
		`iconv -t UTF-16LE clean >Bulkheadfile`:                                      "^failed.*NUL byte",
		`cp clean Bulkheadfile; truncate -s 1T Bulkheadfile`:                         "^failed.*over 1 MiB",
		`cp clean bulkheadfile; touch Bulkheadfile`:                                  "^failed.*both Bulkheadfile and bulkheadfile",
		`ln -s /dev/zero Bulkheadfile`:                                               "^failed.*not a readable file",
		`ln -s gone Bulkheadfile`:                                                    "^failed.*not a readable file",
	} {
		if got := run(t, Fork, clean+script); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("after %s: %q, want %s", script, got, want)
		}
	}
}

func TestComposeIsRunOrTheCauseIsNamed(t *testing.T) {
	const up = "^docker compose up -d$"
	for script, want := range map[string]string{
		`touch .ENV`:                                        "^$",
		`touch compose.yaml Compose.YAML`:                   up,
		`touch compose.yaml; mkdir .env .ENV`:               up,
		`printf '\xef\xbb\xbfCOMPOSE_FILE=a.yml\r\n' >.env`: up,
		`touch compose.yml; echo "set -u; IFS=$'\n\t' COMPOSE_FILES='-f x'" >Bulkheadfile`: up,
		`touch Docker-Compose.YML`:                         "^failed.*Docker-Compose.YML; rename it to docker-compose.yml$",
		`touch compose.yaml Compose.Override.yml`:          "^failed.*rename it to compose.override.yml$",
		`touch compose.yaml .ENV`:                          "^failed.*rename it to .env$",
		`mkfifo compose.yaml`:                              "^failed.*compose.yaml is not a file",
		`touch compose.yaml; ln -s /dev/zero .env`:         "^failed.*.env is not a file",
		`touch compose.yaml; iconv -t UTF-16 <<<A=1 >.env`: "^failed.*.env is UTF-16",
	} {
		if got := run(t, Up, script); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("after %s: %q, want %s", script, got, want)
		}
	}
}

func TestAFolderTooLargeToListIsAskedForEverySpelling(t *testing.T) {
	dir := t.TempDir()
	want := []string{"REDIACCFILE", "bulkHEADfilE"}
	for _, name := range append([]string{"Bulkheadfiles"}, want...) {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	folder, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	if got, err := spellingsIn(int(folder.Fd())); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("got %q, %v", got, err)
	}
}
