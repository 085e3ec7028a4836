// Package gitfetch turns a fork's work into a branch of the user's own checkout.
//
// The daemon lends out two frozen states of the fork's folder as plain files, and runs no git. The user's git
// reads the fork's objects in a quarantine, and never sees its configuration or hooks.
//
// At the starting point the folder already differs from its commit: by stand-ins, references to secrets, what
// the fork hook did, and what production had not committed. Those differences are taken out of each commit.
package gitfetch

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"bulkhead/forkctl/review"
)

// The client sends a line for each file that it wants: a side, a space and the quoted path. The daemon
// sends one tar: the manifest, then an entry for each line. A folder's entry stands for no file.
type side string

const (
	atStart side = "start"
	now     side = "now"
)

// manifest has its paths quoted.
type manifest struct {
	GUID string `json:"guid"`
	// Changed are the files that differ from the starting point, and that git did not ignore there.
	Changed []string `json:"changed"`
	// NewObjects and OldObjects are the files of .git/objects, by whether the starting point lacks them.
	NewObjects []string `json:"new_objects"`
	OldObjects []string `json:"old_objects"`
	StandIns   []string `json:"stand_ins"`
}

const (
	// maxFileSize bounds a file of the working folder, and a blob that is searched for stand-ins.
	maxFileSize = 128 << 20
	// typeTooLarge marks the entry of a file that is not sent.
	typeTooLarge = tar.TypeFifo
)

// remote is the client's end.
type remote struct {
	manifest
	requests io.Writer
	files    *tar.Reader
}

func openRemote(from io.Reader, to io.Writer) (*remote, error) {
	r := &remote{requests: to, files: tar.NewReader(from)}
	if _, err := r.files.Next(); err != nil {
		return nil, err
	}
	err := json.NewDecoder(r.files).Decode(&r.manifest)
	for i, name := range r.Changed {
		r.Changed[i] = review.Unquote(name)
	}
	return r, err
}

// read asks for all the paths at once, so that a slow link costs one round trip.
func (r *remote) read(from side, paths []string, visit func(path string, file *tar.Header, content io.Reader) error) error {
	var request strings.Builder
	for _, name := range paths {
		fmt.Fprintf(&request, "%s %s\n", from, review.Quote(name))
	}
	if len(paths) > 0 {
		go func() { _, _ = io.WriteString(r.requests, request.String()) }() // A failure ends the answers too.
	}
	for _, name := range paths {
		file, err := r.files.Next()
		if err == nil {
			err = visit(name, file, r.files)
		}
		if err != nil {
			return fmt.Errorf("fetch %s: %w", review.Quote(name), err)
		}
	}
	return nil
}

// text returns "" for what is not a regular file.
func (r *remote) text(from side, path string) (text string, err error) {
	err = r.read(from, []string{path}, func(_ string, _ *tar.Header, content io.Reader) error {
		data, err := io.ReadAll(content)
		text = string(data)
		return err
	})
	return text, err
}
