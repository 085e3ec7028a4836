package agent

import (
	"archive/tar"
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// Run runs a command in the sandbox.
type Run func(argv []string, stdin io.Reader, stdout io.Writer) error

// StockProgram is the name under which the sandbox must have StockScript on its PATH.
const StockProgram = "bulkhead-stock"

// StockScript is the sandbox's side of Stock.
//
//go:embed bulkhead-stock.sh
var StockScript string

// Stock copies into the sandbox's home what it does not have yet, so that what the
// agent made of it in an earlier run stays. A new repo has nothing, and is not asked.
// If the kit has keys, it calls run at least once.
func (k *Kit) Stock(isNew bool, run Run) error {
	places := slices.Concat(slices.Sorted(maps.Keys(k.mounts)), slices.Sorted(maps.Keys(k.generated)), slices.Sorted(maps.Keys(k.homeLinks)))
	if len(places)+len(k.Login.Keys) == 0 && k.profile.Instructions == "" {
		return nil
	}
	if !isNew {
		var listed bytes.Buffer
		if err := run(slices.Concat([]string{StockProgram, "missing"}, places), nil, &listed); err != nil {
			return err
		}
		// The sandbox's answer can only shorten the list.
		missing := strings.Split(listed.String(), "\x00")
		places = slices.DeleteFunc(places, func(place string) bool { return !slices.Contains(missing, place) })
	}

	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := writeArchive(writer, func(visit func(entry) error) error { return k.walk(places, visit) })
		writer.CloseWithError(err)
		packed <- err
	}()
	err := run(slices.Concat([]string{StockProgram, "unpack", k.profile.Instructions}, places), reader, nil)
	reader.Close()
	if packErr := <-packed; !errors.Is(packErr, io.ErrClosedPipe) {
		return cmp.Or(packErr, err)
	}
	return err
}

func (k *Kit) walk(places []string, visit func(entry) error) (err error) {
	for _, place := range places {
		name := path.Join("home", place)
		if content, isGenerated := k.generated[place]; isGenerated {
			header := tar.Header{Name: name, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()}
			err = visit(entry{header, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }})
		} else if target, isLink := k.homeLinks[place]; isLink {
			err = visit(symlink(name, target))
		} else {
			err = walkTree(k.mounts[place], name, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
