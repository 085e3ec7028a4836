package forkctl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/dataroot"
	"bulkhead/forkctl/scrub"
	"bulkhead/forkctl/volume"
)

// The top of an image. No cell sees it, only the folders beneath, so these
// names can be trusted.
const (
	layoutVersion = "1"
	versionFile   = "version"
	dataDir       = scrub.DataDir
	workingDir    = scrub.WorkingDir
	homeDir       = "home"
	dockerdLog    = "dockerd.log"
)

// maxResumed bounds what a repo can add to its record. No bridge takes half as many containers.
const maxResumed = 2500

// inImage returns the path of a name in the mounted image; "" is the mount itself.
func (r *Repo) inImage(name string) string {
	return filepath.Join(r.m.config.Root, mountsDir, r.guid, name)
}

// mount refuses an image of another layout, so that nothing writes to its files.
func (r *Repo) mount(ctx context.Context) error {
	if err := r.mountAnyLayout(ctx); err != nil {
		return err
	}
	if err := volume.KeepSpare(r.inImage("")); err != nil { // It matters only once the image is full.
		slog.Warn("hold back space in the image", "repo", r.name, "error", err)
	}
	return r.checkLayout()
}

func (r *Repo) mountAnyLayout(ctx context.Context) error {
	if mounted, err := r.m.pool.IsMounted(r.guid, r.inImage("")); mounted || err != nil {
		return err
	}
	return r.bounded(ctx, func() error {
		r.image.Lock()
		defer r.image.Unlock()
		return r.withKey(func(key []byte) error { return r.m.pool.Mount(ctx, r.guid, r.inImage(""), key) })
	})
}

// withKey lends out the image's key, which is nil if it is not encrypted.
func (r *Repo) withKey(use func(key []byte) error) error {
	if !r.Record().Encrypted {
		return use(nil)
	}
	key, err := r.m.vault.ImageKey(r.guid)
	if err != nil {
		return err
	}
	defer clear(key)
	return use(key)
}

func (r *Repo) unmount(ctx context.Context) error {
	r.stopBackup()
	defer r.scans.Pause()()
	r.image.Lock()
	defer r.image.Unlock()
	return r.m.pool.Unmount(ctx, r.guid, r.inImage(""))
}

// shedJournal makes a fork smaller: most of what a start and a stop write is the journal.
func (r *Repo) shedJournal() {
	if r.Record().Kind.IsGrand() {
		return
	}
	r.image.RLock()
	defer r.image.RUnlock()
	r.m.pool.EmptyJournal(r.guid, r.inImage(""))
}

func (r *Repo) settleJournal() error {
	r.image.RLock()
	defer r.image.RUnlock()
	return r.m.pool.SettleJournal(r.guid, r.inImage(""))
}

// cloneImage copies the repo's image, or one of its checkpoints'.
func (r *Repo) cloneImage(ctx context.Context, from, to string) error {
	r.image.RLock()
	defer r.image.RUnlock()
	mountedAt := r.inImage("")
	mounted, err := r.m.pool.IsMounted(r.guid, mountedAt)
	if err != nil {
		return err
	}
	if !mounted || from != r.guid {
		mountedAt = ""
	}
	return r.m.pool.Clone(ctx, from, to, mountedAt)
}

func (r *Repo) layOut() error {
	return errors.Join(
		os.WriteFile(r.inImage(versionFile), []byte(layoutVersion+"\n"), 0o644),
		os.Mkdir(r.inImage(dataDir), 0o710),
		os.Mkdir(r.inImage(workingDir), 0o755),
	)
}

func (r *Repo) checkLayout() error {
	content, err := os.ReadFile(r.inImage(versionFile))
	if found := strings.TrimSpace(string(content)); err == nil && found != layoutVersion {
		return fmt.Errorf("the image has layout %q and this Bulkhead reads layout %s: upgrade Bulkhead", found, layoutVersion)
	}
	return err
}

// scrub takes from a new fork what belongs to its parent's users and run.
func (r *Repo) scrub() error {
	return errors.Join(os.RemoveAll(r.inImage(homeDir)), r.withDataRoot((*dataroot.DataRoot).PinRunning))
}

func (r *Repo) withDataRoot(use func(*dataroot.DataRoot) error) error {
	root, err := dataroot.Open(r.inImage(dataDir))
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

// rememberRunning adds the containers that run, or ran when dockerd died, to
// those to resume. The next dockerd forgets that they did.
func (r *Repo) rememberRunning() error {
	return r.withDataRoot(func(root *dataroot.DataRoot) error {
		running, err := root.Running()
		if err != nil || len(running) == 0 {
			return err
		}
		return r.update(func(record *catalog.Repo) {
			known := map[string]bool{}
			for _, c := range running {
				known[c.ID] = true
			}
			for _, c := range record.Resume {
				if !known[c.ID] {
					running = append(running, c)
				}
			}
			record.Resume = running[:min(len(running), maxResumed)]
		})
	})
}
