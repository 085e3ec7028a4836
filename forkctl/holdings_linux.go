package forkctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/checkpoint"
	"bulkhead/forkctl/running"
	"bulkhead/isolate"
)

// recordsDir, in the pool, holds the catalog's copies.
const recordsDir = "records"

// load reads the repos from the catalog, checked against the pool. It also returns
// the images of each GUID that are neither the repo's own nor a checkpoint's.
func (m *Manager) load() (strays map[string][]string, _ error) {
	images, err := m.pool.List()
	if err != nil {
		return nil, err
	}
	holdings := map[string]catalog.Holding{}
	for _, image := range images {
		if guid, _, _ := strings.Cut(image, "."); uuid.Validate(guid) == nil {
			if holdings[guid], err = m.addToHolding(holdings[guid], image); err != nil {
				return nil, err
			}
		}
	}
	records, err := m.catalog.Load(filepath.Join(m.config.Pool.Dir, recordsDir), holdings)
	if err == nil {
		err = m.refuseForeignCells(records)
	}
	listed := map[string]bool{}
	for _, record := range records {
		r := newRepo(m, record)
		m.replace(nil, r)
		for _, checkpoint := range record.Checkpoints {
			listed[r.Checkpoints.ImageID(checkpoint.ID)] = true
		}
	}
	strays = map[string][]string{}
	for _, image := range images {
		if guid, _, isCopy := strings.Cut(image, "."); isCopy && !listed[image] {
			strays[guid] = append(strays[guid], image)
		}
	}
	return strays, err
}

// refuseLostKeys fails if the pool has outlived the vault's folder. Its repos
// would come back under their names, and be forked without their masks and policy.
func (m *Manager) refuseLostKeys(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	images, err := m.pool.List()
	if err == nil && len(images) > 0 {
		return fmt.Errorf("the pool %s holds repos, but their keys, secrets and masks in %s are gone: put that folder and its host key back, but no other file; "+
			"if they are lost, make the folder, and set secrets, masks and policy again before anyone forks", m.config.Pool.Dir, dir)
	}
	return err
}

// refuseForeignCells fails if a cell belongs to none of the repos, since another would get its host ids.
func (m *Manager) refuseForeignCells(records []catalog.Repo) error {
	cells := m.cells.CellsDir
	entries, err := os.ReadDir(cells)
	for _, entry := range entries {
		isOurs := slices.ContainsFunc(records, func(record catalog.Repo) bool { return running.ShortID(record.GUID) == entry.Name() })
		if dir := filepath.Join(cells, entry.Name()); !isOurs && isolate.SlotOf(dir) != 0 {
			return fmt.Errorf("the cell %s is of a repo that the pool %s lacks: go back to its pool and run `bulkhead shutdown`, or restart the host", dir, m.config.Pool.Dir)
		}
	}
	return err
}

func (m *Manager) addToHolding(h catalog.Holding, image string) (catalog.Holding, error) {
	info, err := os.Stat(m.pool.ImagePath(image))
	if errors.Is(err, fs.ErrNotExist) { // It is half made.
		return h, nil
	} else if err != nil {
		return h, err
	}
	guid, id, isCopy := strings.Cut(image, ".")
	h.Encrypted = h.Encrypted || m.vault.Has(guid)
	found := catalog.Checkpoint{ID: id, Time: info.ModTime().UTC(), Size: info.Size(), Cause: catalog.Asked, Reason: "found in the pool"}
	switch {
	case !isCopy:
		h.Whole, h.Size, h.Changed, h.NetworkID = true, found.Size, found.Time, isolate.SlotOf(m.cells.CellDir(guid))
	case id == checkpoint.StartingPoint:
		found.Cause = catalog.Start
		fallthrough
	case !strings.Contains(id, "-"): // Copies for a passing use are named PURPOSE-ID.
		h.Checkpoints = append(h.Checkpoints, found)
	}
	return h, nil
}
