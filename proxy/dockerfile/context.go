package dockerfile

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"bulkhead/proxy/request"
)

const (
	// Name is the rebuilt Dockerfile's name in the context. The daemon deletes it before the first step.
	Name       = ".dockerfile.bulkhead"
	ignoreName = ".dockerignore"
	maxSize    = 4 << 20
)

type heldFile struct {
	header *tar.Header
	text   []byte
}

// RewriteContext copies a build's context, and ends it with what rebuild makes of the Dockerfile
// at name. Coming last, that entry replaces anything that the client put in its place.
func RewriteContext(w io.Writer, upload io.Reader, name string, rebuild func(*File) (string, error)) error {
	name = inContext(cmp.Or(name, "Dockerfile"))
	archive := request.NewArchive(w)
	held := map[string]*heldFile{}
	err := request.EachEntry(upload, func(header *tar.Header, content io.Reader) (err error) {
		entry := inContext(header.Name)
		if entry != name && entry != ignoreName && (entry != "dockerfile" || name != "Dockerfile") || header.Typeflag == tar.TypeDir {
			return archive.Add(header, content)
		}
		if header.Typeflag != tar.TypeReg || header.Size > maxSize {
			return invalid("%.200q is a link, or is over the limit of %d MiB", entry, maxSize>>20).WithHint("use a plain file")
		}
		held[entry] = &heldFile{header: header}
		held[entry].text, err = io.ReadAll(content)
		return err
	})
	if err != nil {
		return err
	}
	if held[name] == nil && held["dockerfile"] != nil {
		name = "dockerfile"
	} else if held[name] == nil {
		return invalid("cannot locate %.200q in the build context", name)
	}
	file, err := Parse(string(held[name].text))
	if err != nil {
		return err
	}
	rebuilt, err := rebuild(file)
	if err != nil {
		return err
	}
	return finish(archive, held, name, rebuilt)
}

func inContext(name string) string { return path.Clean("/" + name)[1:] }

// finish writes the held files. The daemon deletes the Dockerfile that it reads, and
// .dockerignore, if .dockerignore lists them; for the client's Dockerfile that is done here.
func finish(archive *request.Archive, held map[string]*heldFile, name, rebuilt string) error {
	ignore := cmp.Or(held[ignoreName], &heldFile{&tar.Header{Name: ignoreName, Mode: 0o600}, []byte(ignoreName)})
	patterns, err := ignorefile.ReadAll(bytes.NewReader(ignore.text))
	if err != nil {
		return invalid("%s: %v", ignoreName, err)
	}
	if ignored, _ := patternmatcher.MatchesOrParentMatches(name, patterns); ignored { // The daemon too skips a bad pattern.
		delete(held, name)
	}
	ignore.text = append(ignore.text, "\n"+Name+"\n"...)
	delete(held, ignoreName)
	for _, file := range append(slices.Collect(maps.Values(held)), ignore, &heldFile{&tar.Header{Name: Name, Mode: 0o600}, []byte(rebuilt)}) {
		file.header.Size = int64(len(file.text))
		if err := archive.Add(file.header, bytes.NewReader(file.text)); err != nil {
			return err
		}
	}
	return archive.Close()
}
