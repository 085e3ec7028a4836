//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"bulkhead/internal/testhost"
)

type (
	script  = testscript.TestScript
	command = func(ts *script, neg bool, args []string)
)

// commands are described in the package's comment.
func (h *host) commands() map[string]command {
	return map[string]command{
		"bulkhead":       program("bulkhead"),
		"docker":         program("docker"),
		"sh":             program("bash", "-e", "-o", "pipefail", "-c"),
		"eventually":     eventually,
		"field":          field,
		"mcp":            h.callTool,
		"mongo":          runMongo,
		"images":         plain(2, importServers),
		"noleaks":        h.noLeaks,
		"exits":          plain(2, exits),
		"capture":        plain(1, capture),
		"use":            plain(1, use),
		"busybox":        plain(1, busybox),
		"manual":         plain(1, manual),
		"races":          plain(0, h.races),
		"cycles":         plain(2, cycles),
		"crashing":       plain(0, h.crashing),
		"long":           plain(0, func(*script, []string) {}), // runScripts has read it.
		"race-detector":  plain(0, h.raceDetector),
		"crash-each":     plain(2, crashEach),
		"shop":           plain(1, h.shop),
		"dockerd":        plain(1, h.dockerd),
		"internet":       plain(0, h.internet),
		"modern-compose": plain(0, h.modernCompose),
	}
}

// plain makes a command that cannot be negated.
func plain(minArgs int, run func(ts *script, args []string)) command {
	return func(ts *script, neg bool, args []string) {
		if neg || len(args) < minArgs {
			ts.Fatalf("this command takes no !, and at least %d arguments", minArgs)
		}
		run(ts, args)
	}
}

// expect turns a program's result into the script's. One that never ran, or was killed, has not "failed".
func expect(err error, failure bool) error {
	if !failure {
		return err
	}
	if err == nil {
		return errors.New("unexpected command success")
	}
	if exited, ok := errors.AsType[*exec.ExitError](err); ok && exited.Exited() {
		return nil
	}
	return err
}

func program(name string, first ...string) command {
	return func(ts *script, neg bool, args []string) {
		ts.Check(expect(ts.Exec(name, append(first, args...)...), neg))
	}
}

func eventually(ts *script, neg bool, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: [!] eventually CMD...")
	}
	ts.Check(poll(patience()/3, func() error { return expect(ts.Exec(args[0], args[1:]...), neg) }))
}

func exits(ts *script, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exited.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// jsonField returns a string as it is, and any other value as JSON.
func jsonField(ts *script, path string) string {
	value := json.RawMessage(ts.ReadFile("stdout"))
	for key := range strings.SplitSeq(path, ".") {
		var list []json.RawMessage
		var object map[string]json.RawMessage
		if i, err := strconv.Atoi(key); err == nil && json.Unmarshal(value, &list) == nil && i >= 0 && i < len(list) {
			value = list[i]
		} else if json.Unmarshal(value, &object) == nil && object[key] != nil {
			value = object[key]
		} else {
			ts.Fatalf("stdout has no JSON field %s", path)
		}
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // Fails, and leaves text, for what is not a string.
	return text
}

func field(ts *script, neg bool, args []string) {
	if len(args) != 2 {
		ts.Fatalf("usage: [!] field FIELD REGEXP")
	}
	got := jsonField(ts, args[0])
	matched, err := regexp.MatchString(`^(?s:`+args[1]+`)$`, got)
	ts.Check(err)
	if matched == neg {
		ts.Fatalf("%s is %q", args[0], got)
	}
}

func capture(ts *script, args []string) {
	if len(args) > 1 {
		ts.Setenv(args[0], jsonField(ts, args[1]))
	} else {
		ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
	}
}

func use(ts *script, args []string) {
	ts.Check(ts.Exec("bulkhead", "repo", "status", "--name", args[0], "-o", "json"))
	ts.Setenv("DOCKER_HOST", "unix://"+strings.TrimPrefix(jsonField(ts, "data.socket"), "unix://"))
}

func busybox(ts *script, args []string) {
	use(ts, args)
	ts.Check(ts.Exec("docker", "load", "-q", "-i", ts.Getenv("BUSYBOX_TAR")))
}

func importServers(ts *script, args []string) {
	use(ts, args[:1])
	ts.Check(ts.Exec(filepath.Join(ts.Getenv("CHECKOUT"), "internal/testhost/servers/import.sh"), args[1:]...))
}

func (h *host) shop(ts *script, args []string) {
	ts.Check(ts.Exec("cp", "-rT", filepath.Join(h.kit, "shop"), args[0]))
}

func (h *host) raceDetector(ts *script, _ []string) {
	dir := filepath.Join(h.kit, "race")
	if _, err := os.Stat(filepath.Join(dir, "bulkhead")); err != nil {
		ts.Logf("running without the race detector: BULKHEAD_TEST_BIN lacks race/bulkhead, which `make test` builds")
		return
	}
	ts.Setenv("PATH", dir+":"+ts.Getenv("PATH"))
}

func (h *host) dockerd(ts *script, args []string) {
	h.hasDockerd = true
	ts.Setenv(args[0], testhost.Dockerd(h.script))
}

// modernCompose lays the plugin over /usr/local/lib, since a sandbox sees only /usr.
func (h *host) modernCompose(ts *script, _ []string) {
	const lib = "/usr/local/lib"
	plugin, layer := filepath.Join(h.kit, "plugins", "docker-compose"), filepath.Join(h.dir, "lib")
	if _, err := os.Stat(plugin); err != nil {
		ts.Logf("the checkout has no compose, so sandboxes keep the machine's")
		return
	}
	ts.Check(ts.Exec("install", "-D", "-t", filepath.Join(layer, "docker", "cli-plugins"), plugin))
	ts.Check(ts.Exec("mount", "-t", "overlay", "-o", fmt.Sprintf("ro,lowerdir=%s:%s", layer, lib), "overlay", lib))
	h.baseline = append(h.baseline, "mount "+lib)
}

func (h *host) noLeaks(ts *script, neg bool, _ []string) {
	if !neg {
		ts.Check(poll(patience()/12, h.leaks))
		return
	}
	_, err := h.inventory()
	ts.Check(err)
	if h.leaks() == nil {
		ts.Fatalf("nothing has been added to the host")
	}
}
