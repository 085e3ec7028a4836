package image

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"bulkhead/forkctl/scrub"
	"bulkhead/isolate/dataroot"
)

// The top of an image. No cell sees it, only the folders beneath, so these names can be trusted.
const (
	DataDir    = scrub.DataDir
	WorkingDir = scrub.WorkingDir
	HomeDir    = "home"
	DockerdLog = "dockerd.log"
	// StagingDir has what a move copies ahead, and ApplyDir the files of an apply that is under way.
	StagingDir = "staging"
	ApplyDir   = "apply"
	// AppliedDir has what each fork's applies have carried, and RebuildFile what the next up hook has to build.
	AppliedDir  = "applied"
	RebuildFile = "rebuild.json"
	// MirrorManifest lists the files that a mirror has fetched.
	MirrorManifest = "mirror.gob"

	originFile    = "origin.json"
	versionFile   = "version"
	layoutVersion = "1"
)

// Path returns the path of a name in the mounted image; "" is the mount itself.
func (i *Image) Path(name string) string {
	return filepath.Join(i.Store.MountPoint(i.record.GUID), name)
}

func (i *Image) writeLayout() error {
	return errors.Join(
		os.WriteFile(i.Path(versionFile), []byte(layoutVersion+"\n"), 0o644),
		os.Mkdir(i.Path(DataDir), 0o710),
		os.Mkdir(i.Path(WorkingDir), 0o755),
	)
}

// CheckLayout refuses a mounted image that a later version wrote.
func (i *Image) CheckLayout() error {
	content, err := os.ReadFile(i.Path(versionFile))
	if found := strings.TrimSpace(string(content)); err == nil && found != layoutVersion {
		return fmt.Errorf("the image has layout %q and this Bulkhead reads layout %s: upgrade Bulkhead", found, layoutVersion)
	}
	return err
}

// WithDataRoot passes use Docker's data-root in the mounted image.
func (i *Image) WithDataRoot(use func(*dataroot.DataRoot) error) error {
	root, err := dataroot.Open(i.Path(DataDir))
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

// FromDataRoot returns what read finds in the data-root of the image that is mounted at dir.
func FromDataRoot[T any](dir string, read func(*dataroot.DataRoot) (T, error)) (result T, _ error) {
	root, err := dataroot.Open(filepath.Join(dir, DataDir))
	if err != nil {
		return result, err
	}
	defer root.Close()
	return read(root)
}

// WithRoot passes use an open folder.
func WithRoot(dir string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}
