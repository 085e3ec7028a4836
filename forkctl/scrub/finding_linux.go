package scrub

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strings"

	"bulkhead/isolate/dataroot"
)

// Status says what a fork gets of a finding.
type Status string

// The statuses.
const (
	// Open is what cannot be replaced, and keeps agents out.
	Open     Status = "open"
	Replaced Status = "replaced"
	Masked   Status = "masked"
	Accepted Status = "accepted"
)

// Place is where a finding is. With only a File, that is a path as a mask spells it.
// With a Container or an Image, it is a file in its layer, or without a File, its settings.
type Place struct {
	File, Container, Image string
	// Revision is the name that a file has in the history of the git folder File, if it has one.
	Revision string
}

func (p Place) String() string {
	switch {
	case p.Container != "":
		return strings.TrimSpace("container " + p.Container + " " + p.File)
	case p.Image != "":
		return strings.TrimSpace("image " + p.Image + " " + p.File)
	}
	return p.File
}

// Finding is one likely credential.
type Finding struct {
	Place
	// ID depends on the place alone, and so may be shown.
	ID, Rule string
	Status   Status
	Line     int
	Name     string
	// Fingerprint covers the value, so that accepting one does not accept the next. It is only ever stored sealed.
	Fingerprint string

	value string
}

func hashOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

// identify gives a finding its ID and Fingerprint. The latter outlasts a move to another line, and a new container or image.
func (f *Finding) identify() {
	f.ID = hashOf(f.File+f.Revision, f.Container+f.Image, f.Rule, f.Name, fmt.Sprint(f.Line))[:8]
	if f.File == "" && f.Container != "" {
		f.Fingerprint = hashOf("", f.Name, f.value)
	} else {
		f.Fingerprint = hashOf(f.File, f.Name, hashOf(f.value))
	}
}

// location is a Place with what a scrub may do there.
type location struct {
	Place
	// fixed is set where nothing can be overwritten, and hidden where a finding would tell a user nothing.
	fixed, hidden, pulled bool
}

// locate names a path of the image as its user knows it.
func (s *scanner) locate(name string) (at location, _ error) {
	if rest, found := strings.CutPrefix(name+"/", WorkingDir+"/"); found {
		at.File = path.Clean(rest)
		return at, nil
	}
	name, inDocker := strings.CutPrefix(name, DataDir+"/")
	part, owner, within := dataroot.Locate(name)
	switch {
	case !inDocker, part == dataroot.Bookkeeping:
		at.File, at.hidden = "docker:"+name, true
	case part == dataroot.VolumeFiles:
		at.File = VolumePrefix + path.Join(owner, within)
	case part == dataroot.LayerFiles, part == dataroot.ImageConfigs:
		owners, err := s.owners()
		if err != nil {
			return at, err
		}
		at.Container, at.Image, at.pulled = owners[owner].Container, owners[owner].Image, owners[owner].Pulled
		if at.fixed = part == dataroot.ImageConfigs; !at.fixed {
			at.File = "/" + within
		}
		if at.Container == "" && at.Image == "" {
			at.Image = "(build cache)"
		}
	default:
		at.File, at.fixed = "docker:"+name, true
	}
	return at, nil
}
