package seed

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
)

// secret is a value for the repo's store.
type secret struct {
	Key   string
	Value []byte
}

// substitute is what a file is sent as.
type substitute struct {
	original fs.FileInfo
	content  []byte
	used     bool
}

// Secrets adds values for the repo's store, and makes Folder send content in
// place of the file that they came from, under whichever name it finds that. Call it first.
func (w *Writer) Secrets(values map[string]string, original fs.FileInfo, content []byte) error {
	w.substitute = &substitute{original: original, content: content}
	for key, value := range values {
		if err := w.jsonFrame(frameSecret, secret{key, []byte(value)}); err != nil {
			return err
		}
	}
	return nil
}

var errSubstituteStale = errors.New("the file that the secrets came from changed while it was being copied")

// substituted sends the substitute if it stands for n.
func (w *Writer) substituted(n node, e entry) (done bool, _ error) {
	s := w.substitute
	if s == nil || !os.SameFile(s.original, n.info) {
		return false, nil
	}
	if !s.original.ModTime().Equal(n.info.ModTime()) {
		return true, errSubstituteStale
	}
	s.used, e.Size = true, int64(len(s.content))
	if err := w.jsonFrame(frameEntry, e); err != nil {
		return true, err
	}
	return true, w.extents(bytes.NewReader(s.content), 0, e.Size, false)
}
