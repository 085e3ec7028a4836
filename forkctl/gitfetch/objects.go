package gitfetch

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
)

var (
	objectFile = lazy.Regexp(`^([0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.pack)$`)
	commitID   = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// head returns the commit that a side has checked out, or "" if it has none.
func (r *remote) head(from side) (string, error) {
	text, err := r.text(from, ".git/HEAD")
	if ref, symbolic := strings.CutPrefix(strings.TrimSpace(text), "ref: "); symbolic {
		if ref == "refs/heads/.invalid" {
			return "", errors.New("the fork's git repository keeps its refs in a reftable: run `git refs migrate --ref-format=files` in its parent, and fork again")
		}
		if !filepath.IsLocal(ref) {
			return "", nil
		}
		if text, err = r.text(from, ".git/"+ref); text == "" && err == nil {
			text, err = r.text(from, ".git/packed-refs")
			before, _, _ := strings.Cut(text, " "+ref+"\n")
			text = before[strings.LastIndexByte(before, '\n')+1:]
		}
	}
	if text = strings.TrimSpace(text); !commitID.MatchString(text) {
		return "", err
	}
	return text, err
}

// quarantine is a temporary object folder, through which git also sees the checkout's own objects.
type quarantine struct {
	git
	objects string
}

func newQuarantine(checkout git) (*quarantine, error) {
	own, err := checkout.run("rev-parse", "--path-format=absolute", "--git-path", "objects")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(own, "tmp_objdir-bulkhead-") // `git gc` removes one that is left over.
	if err != nil {
		return nil, err
	}
	q := &quarantine{checkout.with("GIT_OBJECT_DIRECTORY="+dir, "GIT_INDEX_FILE="+filepath.Join(dir, "index")), dir}
	err = errors.Join(os.Mkdir(filepath.Join(dir, "pack"), 0o700), os.Mkdir(filepath.Join(dir, "info"), 0o700),
		os.WriteFile(filepath.Join(dir, "info", "alternates"), []byte("..\n"), 0o600))
	if err != nil {
		q.remove()
	}
	return q, err
}

func (q *quarantine) remove() { _ = os.RemoveAll(q.objects) }

// download takes the fork's older objects only if the checkout lacks some of them.
func (q *quarantine) download(from *remote, commits ...string) (err error) {
	for _, names := range [][]string{from.NewObjects, from.OldObjects} {
		names = slices.DeleteFunc(names, func(name string) bool { return !objectFile.MatchString(name) })
		for i, name := range names {
			names[i] = ".git/objects/" + name
		}
		if err := from.read(now, names, q.store); err != nil {
			return err
		}
		if err = q.stream(nil, io.Discard, slices.Concat([]string{"rev-list", "--objects", "--quiet"}, commits, []string{"--not", "--all"})...); err == nil {
			return nil
		}
	}
	return errors.Join(errors.New("the fork's history is not complete; if it is shallow, run `git fetch` here first"), err)
}

func (q *quarantine) store(path string, file *tar.Header, content io.Reader) error {
	name := filepath.Join(q.objects, strings.TrimPrefix(path, ".git/objects/"))
	if file.Typeflag != tar.TypeReg {
		return nil
	}
	if strings.HasSuffix(name, ".pack") { // The fork's own index of it is not trusted.
		return q.stream(content, io.Discard, "index-pack", "--stdin")
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}

// release copies what a commit needs into the checkout, which hashes and checks each object as a strict fetch does.
func (q *quarantine) release(commit string, checkout git) error {
	known, err := checkout.run("for-each-ref", "--format=^%(objectname)")
	if err != nil {
		return err
	}
	pack, packIn := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		packed <- q.stream(strings.NewReader(commit+"\n"+known+"\n"), packIn, "pack-objects", "--quiet", "--revs", "--stdout")
		packIn.Close()
	}()
	err = checkout.stream(pack, io.Discard, "index-pack", "--stdin", "--strict")
	pack.Close()
	if err := errors.Join(err, <-packed); err != nil {
		return err
	}
	return checkout.stream(nil, io.Discard, "rev-list", "--objects", "--quiet", commit, "--not", "--all")
}
