package secretsfs

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"bulkhead/secretsfs/standin"
)

// StandIn is one entry of a fork's mapping from its parent's credentials to its own.
type StandIn struct {
	// Key is that of the parent's secret. It is empty for a finding, and for a password within a URL.
	Key string `json:"key,omitempty"`
	// Name is the key, or the variable or rule of the finding.
	Name string `json:"name,omitempty"`
	// Real is the parent's value, and never enters a cell. It is empty where the parent had this stand-in already.
	Real Value `json:"real,omitempty"`
	// Value is what containers get and databases accept. InFiles is written over each copy of Real, and has
	// its length. The two differ only for a private key, and where Value was Chosen by a flag such as --fork-value.
	Value   Value `json:"value,omitempty"`
	InFiles Value `json:"in_files,omitempty"`
	Chosen  bool  `json:"chosen,omitempty"`
	// Inherited says that Value is production's own.
	Inherited bool `json:"inherited,omitempty"`
	// Kept says that copies stay as they are, as those of an inherited value or a certificate do.
	Kept bool `json:"kept,omitempty"`
}

// DrawStandIns completes a new fork's mapping, and adds to it the values that a scan found, which come with
// their names. An entry that has its stand-in keeps it, so this can be repeated.
func (s *State) DrawStandIns(found map[string]string) {
	mapping, listed := standin.Mapping{}, map[string]bool{}
	credentials := slices.Collect(maps.Keys(found))
	for _, entry := range s.StandIns {
		value := trimmed(entry.Real)
		credentials, listed[value] = append(credentials, value), true
		if len(entry.Real) > 0 && len(entry.InFiles) > 0 {
			mapping[value] = trimmed(entry.InFiles)
		} else if len(entry.Real) > 0 && bytes.Equal(entry.Real, entry.Value) {
			mapping.Keep(value)
		}
	}
	mapping.Add(credentials)
	for _, value := range slices.Sorted(maps.Keys(mapping)) {
		if !listed[value] {
			s.StandIns = append(s.StandIns, StandIn{Name: found[value], Real: Value(value)})
		}
	}
	for i := range s.StandIns {
		entry := &s.StandIns[i]
		if len(entry.Real) == 0 || len(entry.InFiles) > 0 {
			continue
		}
		entry.draw(mapping)
	}
}

func (e *StandIn) draw(mapping standin.Mapping) {
	if e.InFiles = Value(mapping.For(string(e.Real))); !e.Chosen {
		var isPEM bool
		if e.Value, isPEM = standin.NewPEM(e.Real); !isPEM {
			e.Value = e.InFiles
		} else if trimmed(e.Value) == trimmed(e.Real) { // A certificate is public.
			e.InFiles = e.Real
		}
	}
	e.Kept = bytes.Equal(e.InFiles, e.Real)
}

// Replacements returns the stand-in for each credential whose copies the fork must not keep.
func (s State) Replacements() map[string]string {
	replacements := map[string]string{}
	for _, entry := range s.StandIns {
		if len(entry.Real) > 0 && len(entry.InFiles) > 0 && !entry.Kept {
			replacements[trimmed(entry.Real)] = trimmed(entry.InFiles)
		}
	}
	return replacements
}

// Known is what a scan is told of a repo's secrets.
type Known struct {
	// Credentials have their keys.
	Credentials map[string]string
	// Harmless are what forks have on purpose: stand-ins, fork values and inherited ones.
	Harmless        []string
	Accepted, Masks []string
}

// ForScan returns what the repo's forks would have replaced.
func (s State) ForScan() Known {
	known := s.known()
	known.Masks = s.Masks
	for key, value := range s.Given() {
		if secret := s.Secrets[key]; secret.ForkInherit || len(secret.ForkHosts) == 0 && bytes.Equal(secret.ForkValue, value) {
			known.Harmless = append(known.Harmless, trimmed(value))
		} else {
			known.Credentials[trimmed(value)] = key
		}
	}
	return known
}

// ForScrub returns what is to be replaced in this fork itself.
func (s State) ForScrub() Known {
	known := s.known()
	known.Masks = s.Scrub.Masks
	for _, entry := range s.StandIns {
		// One without a name is within another, and is found again there.
		if len(entry.Real) > 0 && entry.Name != "" && !bytes.Equal(entry.Real, entry.Value) {
			known.Credentials[trimmed(entry.Real)] = entry.Name
		}
	}
	return known
}

func (s State) known() Known {
	known := Known{Credentials: map[string]string{}, Accepted: s.Accepted}
	for _, entry := range s.StandIns {
		known.Harmless = append(known.Harmless, trimmed(entry.Value), trimmed(entry.InFiles))
	}
	return known
}

// Drawn returns the fork's randomly generated values, which are useless in production.
func (s State) Drawn() (values []string) {
	for _, entry := range s.StandIns {
		if len(entry.InFiles) > 0 && !entry.Kept {
			values = append(values, trimmed(entry.InFiles))
		}
	}
	return values
}

func trimmed(value Value) string { return strings.TrimSpace(string(value)) }
