package dataroot

import (
	"cmp"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	"golang.org/x/sys/unix"

	"bulkhead/internal/pathutil"
)

// Part is a kind of place in a data-root.
type Part int

// The parts. Any path that is in none of the others is in Bookkeeping.
const (
	Bookkeeping Part = iota
	// ContainerRecords are the containers' settings and logs.
	ContainerRecords
	// ImageRecords are named by their digests, and so cannot be edited. ImageConfigs are among them.
	ImageRecords
	ImageConfigs
	VolumeFiles
	LayerFiles
	// Scratch is what no running or future container reads.
	Scratch
)

const (
	imageDir    = "image/overlay2"
	configsDir  = imageDir + "/imagedb/content/sha256"
	layersDir   = imageDir + "/layerdb/sha256"
	mountsDir   = imageDir + "/layerdb/mounts"
	originsDir  = imageDir + "/distribution/v2metadata-by-diffid/sha256"
	maxListable = 100_000
)

// Locate says what a path in a data-root is. For the files of a container, a volume or a layer, it returns
// that one's name, and the path within it.
func Locate(name string) (part Part, owner, within string) {
	isIn := func(dir string) bool { return pathutil.Within(name, dir) }
	steps := append(strings.SplitN(name, "/", 4), "", "", "")
	switch {
	case steps[0] == ContainersDir:
		return ContainerRecords, steps[1], path.Join(steps[2], steps[3])
	case isIn(configsDir):
		return ImageConfigs, path.Base(name), ""
	case isIn(layersDir), isIn(mountsDir), isIn(imageDir + "/distribution"), isIn(RuntimeRecords):
		return Scratch, "", ""
	case steps[0] == "image":
		return ImageRecords, "", ""
	case steps[0] == "volumes" && steps[2] == "_data":
		return VolumeFiles, steps[1], steps[3]
	case steps[0] == "overlay2" && steps[2] == "diff":
		return LayerFiles, steps[1], steps[3]
	case steps[0] == "overlay2" && steps[2] != "" && steps[2] != "link" && steps[2] != "lower":
		return Scratch, "", ""
	}
	return Bookkeeping, "", ""
}

// Owner is what a layer or an image's config belongs to. With neither name, it is the build cache.
type Owner struct {
	Container, Image string
	// Pulled is set for what came from a registry.
	Pulled bool
}

// Owners returns the owner of each layer and of each image's config, under the names that Locate gives them.
// What cannot be read counts as built here.
func (d *DataRoot) Owners() (map[string]Owner, error) {
	owners := map[string]Owner{}
	err := d.each(func(c config) error {
		owners[d.readLine(path.Join(mountsDir, c.ID, "mount-id"))] = Owner{Container: strings.TrimPrefix(c.Name, "/")}
		return nil
	})
	byChain := map[string]string{}
	for _, chain := range d.list(layersDir) {
		layer := d.readLine(path.Join(layersDir, chain, "cache-id"))
		byChain[chain], owners[layer] = layer, Owner{Pulled: d.wasPulled(d.readLine(path.Join(layersDir, chain, "diff")))}
	}
	var names struct{ Repositories map[string]map[string]string }
	_ = d.readJSON(imageDir+"/repositories.json", &names) // There once dockerd has run.
	tags, inRegistry := map[string]string{}, map[string]bool{}
	for _, repository := range names.Repositories {
		for name, id := range repository {
			if id = strings.TrimPrefix(id, "sha256:"); strings.Contains(name, "@") {
				inRegistry[id] = true
			} else {
				tags[id] = min(cmp.Or(tags[id], name), name)
			}
		}
	}
	ids := d.list(configsDir)
	slices.SortFunc(ids, func(a, b string) int { return cmp.Or(cmp.Compare(tags[a], tags[b]), cmp.Compare(a, b)) }) // Tags last, to win.
	for _, id := range ids {
		var image struct {
			RootFS struct {
				DiffIDs []digest.Digest `json:"diff_ids"`
			}
		}
		_ = d.readJSON(path.Join(configsDir, id), &image) // It then has no layers.
		name, pulled := cmp.Or(tags[id], id[:min(len(id), 12)]), inRegistry[id]
		for _, chain := range identity.ChainIDs(image.RootFS.DiffIDs) {
			layer := byChain[strings.TrimPrefix(string(chain), "sha256:")]
			owners[layer] = Owner{Image: name, Pulled: owners[layer].Pulled}
			pulled = pulled && owners[layer].Pulled
		}
		owners[id] = Owner{Image: name, Pulled: pulled}
	}
	return owners, err
}

// wasPulled goes by the registries that dockerd remembers for a layer. A push adds one too, with an HMAC of the login.
func (d *DataRoot) wasPulled(diffID string) bool {
	var origins []struct{ HMAC string }
	err := d.readJSON(path.Join(originsDir, path.Base(strings.TrimPrefix(diffID, "sha256:"))), &origins)
	return err == nil && slices.ContainsFunc(origins, func(origin struct{ HMAC string }) bool { return origin.HMAC == "" })
}

func (d *DataRoot) list(dir string) []string {
	folder, err := d.root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxListable)
	return names
}

func (d *DataRoot) readLine(name string) string {
	file, err := d.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := io.ReadAll(io.LimitReader(file, 128))
	return strings.TrimSpace(string(line))
}
