package scrub

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"bulkhead/isolate/dataroot"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/scan"
)

// foundCopy is the rule for a value that a rule has found somewhere else.
const foundCopy = "copy"

// candidate is a finding whose status depends on the others.
type candidate struct {
	Finding
	location location
	// byRule is unset for a copy of a known value.
	byRule, canReplace, isMasked bool
}

// report turns an index into findings. It also returns the search that they call for.
func (s *scanner) report(index *scan.Index) (*Report, scan.Query, error) {
	candidates, err := s.candidates(index)
	if err != nil {
		return nil, nil, err
	}
	isAccepted := func(c candidate) bool { _, found := slices.BinarySearch(s.Accepted, c.Fingerprint); return found }
	// To accept a value in one place is to accept it everywhere, or a fork would have two values for one password.
	accepted := map[string]bool{}
	for _, c := range candidates {
		accepted[c.value] = accepted[c.value] || c.byRule && c.value != "" && isAccepted(c) && s.stored[c.value] == 0
	}
	report, query := &Report{Index: index, Found: map[string]string{}, stalePIDs: s.stalePIDs}, maps.Clone(s.stored)
	for _, c := range candidates {
		if c.byRule && c.Rule != detect.PrivateKey && c.value != "" && !accepted[c.value] && s.stored[c.value] == 0 {
			report.Found[c.value] = cmp.Or(report.Found[c.value], c.Name, c.Rule)
			if scan.IsNeedle(c.value) {
				query[c.value] = scan.Everywhere
			}
		}
	}
	listed := map[string]bool{}
	for _, c := range candidates {
		switch {
		case c.location.hidden, !c.byRule && query[c.value] == 0: // The index may have been searched for more.
			continue
		case c.isMasked:
			c.Status = Masked
		case c.canReplace && (report.Found[c.value] != "" || s.stored[c.value] != 0):
			c.Status = Replaced
		case isAccepted(c) || accepted[c.value]:
			c.Status = Accepted
		default:
			c.Status = Open
		}
		// History and the steps of a build repeat themselves.
		once := c.Fingerprint + string(c.Status)
		if c.canReplace {
			once += c.ID
		}
		if !listed[once] {
			listed[once], report.Findings = true, append(report.Findings, c.Finding)
		}
	}
	return report, query, nil
}

func (s *scanner) candidates(index *scan.Index) (all []candidate, _ error) {
	s.stalePIDs = map[string]bool{}
	for name, note := range index.Notes() {
		at, err := s.locate(name)
		if err != nil {
			return nil, err
		}
		if note.IsPID && at.Image == "" && !at.hidden { // Nothing that ran in the parent has written to an image.
			s.stalePIDs[name] = true
		}
		all = append(all, s.inFile(at, note)...)
	}
	needles, common := index.Query().Needles(), s.stored.Common()
	err := s.docker.EditSettings(func(setting dataroot.Setting) {
		note := noteOf(setting, common)
		text := []byte(strings.Join(setting.Words, "\n"))
		matches, err := needles.In(text, len(text))
		if err != nil {
			note.Incomplete = scan.TooCostly
		}
		for _, match := range matches {
			note.Copies = append(note.Copies, scan.Hit{Hit: detect.Hit{Name: cmp.Or(setting.Name, commandName), Value: match.Value}})
		}
		all = append(all, s.inFile(location{Place: Place{Container: setting.Container}}, note)...)
	})
	slices.SortStableFunc(all, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.Container, b.Container), cmp.Compare(a.File, b.File),
			cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Fingerprint, b.Fingerprint))
	})
	return all, err
}

const commandName = "(command)"

// noteOf reads a setting. Offsets are within its words, joined by line ends.
func noteOf(setting dataroot.Setting, common []string) *scan.Note {
	text := strings.Join(setting.Words, "\n")
	note := &scan.Note{}
	add := func(to *[]scan.Hit, hits []detect.Hit) {
		for _, hit := range hits {
			hit.Name, hit.Line = cmp.Or(setting.Name, commandName), 0
			*to = append(*to, scan.Hit{Hit: hit})
		}
	}
	if setting.Name != "" {
		rules := func(value string) []detect.Hit { return detect.InVariable(setting.Name, value) }
		add(&note.Hits, rules(text))
		add(&note.Copies, scan.AsCredentials(common, text, rules))
		return note
	}
	add(&note.Hits, detect.InArgs(setting.Words))
	const separator = "\x00" // No argument has one, and it keeps the words on one line.
	add(&note.Copies, scan.AsCredentials(common, strings.Join(setting.Words, separator), func(line string) []detect.Hit {
		return detect.InArgs(strings.Split(line, separator))
	}))
	return note
}

func (s *scanner) inFile(at location, note *scan.Note) (found []candidate) {
	isMasked := !slices.ContainsFunc(note.Inodes, func(inode uint64) bool { return !s.masked[inode] }) && len(note.Inodes) > 0
	add := func(hit scan.Hit, byRule bool) {
		c := candidate{Finding{Place: at.Place, Rule: hit.Rule, Line: hit.Line, Name: hit.Name, value: hit.Value}, at, byRule, !at.fixed, isMasked}
		if hit.InHistory {
			c.File, c.Revision, c.canReplace = c.File[:strings.LastIndex(c.File, "/objects/")], hit.Blob, false
		}
		// Without its offset, a value is replaced only if every copy of it is.
		if hit.Offset < 0 && byRule && !scan.IsNeedle(hit.Value) && s.stored[hit.Value] != scan.Everywhere {
			c.canReplace = false
		}
		c.identify()
		found = append(found, c)
	}
	covered := map[string]bool{}
	for _, hit := range note.Hits {
		isInCopy := func(copied scan.Hit) bool {
			return s.stored[copied.Value] == scan.Everywhere && copied.Value != hit.Value && strings.Contains(copied.Value, hit.Value)
		}
		// A stored key is replaced whole, and is no finding of its own.
		if !at.pulled && !s.harmless[hit.Value] && (hit.Rule != detect.PrivateKey || !slices.ContainsFunc(note.Copies, isInCopy)) {
			add(hit, true)
			covered[hit.Value] = true
		}
	}
	for _, hit := range note.Copies {
		if hit.Rule = foundCopy; s.stored[hit.Value] != 0 {
			hit.Rule, hit.Name = scan.StoredCopy, cmp.Or(hit.Name, s.Credentials[hit.Value])
		}
		if !covered[hit.Value] {
			add(hit, false)
		}
	}
	if note.Incomplete != "" && !at.pulled {
		at.fixed = true
		add(scan.Hit{Hit: detect.Hit{Rule: note.Incomplete}}, true)
	}
	return found
}
