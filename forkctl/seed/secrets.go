package seed

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"bulkhead/secretsfs"
)

// secret is a value for the repo's store.
type secret struct {
	Key   string
	Value []byte `json:",omitempty"`
}

// substitute is what a file is sent as.
type substitute struct {
	original fs.FileInfo
	content  []byte
	used     bool
}

// Secret adds a value for the repo's store. Call it before Folder.
func (w *Writer) Secret(key string, s secretsfs.Secret) error {
	if s.Mode == secretsfs.AsEnv {
		return w.jsonFrame(frameSecret, secret{key, s.Value})
	}
	err := w.jsonFrame(frameSecretFile, secret{Key: key})
	for chunk := range slices.Chunk(s.Value, chunkSize) {
		if err == nil {
			err = w.frame(frameData, chunk)
		}
	}
	return err
}

// Substitute makes Folder send content in place of a file, under whichever name it finds that.
func (w *Writer) Substitute(original fs.FileInfo, content []byte) {
	w.substitutes = append(w.substitutes, &substitute{original: original, content: content})
}

func (s *substitute) errStale() error {
	return fmt.Errorf("%q changed after its secrets were read", s.original.Name())
}

func (w *Writer) substituteFor(file fs.FileInfo) *substitute {
	for _, s := range w.substitutes {
		if os.SameFile(s.original, file) {
			return s
		}
	}
	return nil
}

// substituted sends the substitute for n, if there is one.
func (w *Writer) substituted(n node, e entry) (done bool, _ error) {
	s := w.substituteFor(n.info)
	if s == nil {
		return false, nil
	}
	if w.pass != passFinal { // Its own content must not be staged.
		return true, nil
	}
	if !s.original.ModTime().Equal(n.info.ModTime()) {
		return true, s.errStale()
	}
	s.used, e.Size = true, int64(len(s.content))
	if err := w.jsonFrame(frameEntry, e); err != nil {
		return true, err
	}
	return true, w.extents(bytes.NewReader(s.content), 0, e.Size)
}
