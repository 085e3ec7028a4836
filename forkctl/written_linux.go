package forkctl

import (
	"context"
	"os"
	"path/filepath"

	"bulkhead/forkctl/review"
)

// Written returns the paths in the working folder that containers, running or not, can write to.
func (r *Repo) Written(ctx context.Context) (written []string, err error) {
	err = r.readImage(ctx, func(image *os.Root) error {
		inventory, err := inventoryAt(filepath.Join(image.Name(), dataDir))
		written = review.WrittenBy(inventory)
		return err
	})
	return written, err
}
