package gitfetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"bulkhead/forkctl/review"
)

// git runs the user's git in their checkout.
type git struct {
	ctx context.Context
	dir string
	env []string
}

func (g git) with(env ...string) git {
	g.env = append(g.env[:len(g.env):len(g.env)], env...)
	return g
}

func (g git) stream(in io.Reader, out io.Writer, args ...string) error {
	var stderr bytes.Buffer
	// The temporary index must not wake what watches the real one.
	quiet := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"}
	cmd := exec.CommandContext(g.ctx, "git", append(quiet, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.dir, append(os.Environ(), g.env...), in, out, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git %s: %w: %.1000s", args[0], err, review.Visible(strings.TrimSpace(stderr.String())))
	}
	return nil
}

// feed returns the output without its last line end.
func (g git) feed(in io.Reader, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(in, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (g git) run(args ...string) (string, error) { return g.feed(nil, args...) }

func (g git) succeeds(args ...string) bool { return g.stream(nil, io.Discard, args...) == nil }

var errTooLarge = errors.New("too large")

// read returns nothing for an entry that is no blob.
func (g git) read(e entry) ([]byte, error) {
	if e.id == "" || e.mode == modeSubmodule {
		return nil, nil
	}
	var content cappedBuffer
	if err := g.stream(nil, &content, "cat-file", "blob", e.id); content.full {
		return nil, errTooLarge
	} else if err != nil {
		return nil, err
	}
	return content.data, nil
}

type cappedBuffer struct {
	data []byte
	full bool
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.full = len(b.data)+len(p) > maxFileSize; b.full {
		return 0, errTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

const (
	modeFile       = "100644"
	modeExecutable = "100755"
	modeSymlink    = "120000"
	modeSubmodule  = "160000"
)

// entry is what a tree has at a path. The zero value is nothing.
type entry struct{ mode, id string }

func (e entry) isFile() bool { return e.mode == modeFile || e.mode == modeExecutable }

// list returns all of a tree's files, by path.
func (g git) list(tree string) (map[string]entry, error) {
	listing, err := g.run("ls-tree", "-r", "-z", "--full-tree", tree)
	entries := map[string]entry{}
	for record := range strings.SplitSeq(listing, "\x00") {
		if about, path, found := strings.Cut(record, "\t"); found && err == nil {
			fields := strings.Fields(about)
			entries[path] = entry{fields[0], fields[2]}
		}
	}
	return entries, err
}

// differences returns what the second tree has where it differs from the first.
func (g git) differences(from, to string) (map[string]entry, error) {
	listing, err := g.run("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to)
	if err != nil {
		return nil, err
	}
	entries := map[string]entry{}
	for parts := strings.Split(listing, "\x00"); len(parts) >= 2; parts = parts[2:] {
		if fields := strings.Fields(parts[0]); fields[4] == "D" {
			entries[parts[1]] = entry{}
		} else {
			entries[parts[1]] = entry{fields[1], fields[3]}
		}
	}
	return entries, nil
}

// edit returns the id of a commit's tree with some entries replaced.
func (g git) edit(commit string, entries map[string]entry) (string, error) {
	var removals, additions strings.Builder
	for path, e := range entries {
		if e == (entry{}) {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", strings.Repeat("0", len(commit)), path)
		} else {
			fmt.Fprintf(&additions, "%s %s\t%s\x00", e.mode, e.id, path)
		}
	}
	if _, err := g.run("read-tree", commit); err != nil {
		return "", err
	}
	if _, err := g.feed(strings.NewReader(removals.String()+additions.String()), "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return g.run("write-tree")
}
