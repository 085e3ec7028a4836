package scrub

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"bulkhead/internal/tree"
	"bulkhead/isolate/dataroot"
	"bulkhead/secretsfs/scan"
)

// Unreplaced returns the fingerprints of the open findings, in order.
func (r *Report) Unreplaced() (fingerprints []string) {
	for _, finding := range r.Findings {
		if finding.Status == Open {
			fingerprints = append(fingerprints, finding.Fingerprint)
		}
	}
	slices.Sort(fingerprints)
	return slices.Compact(fingerprints)
}

// AddUnreplaced lists the open findings that a fork was made with and that its own scan has not found.
// They may be copies of its parent's secrets, which it is not searched for, or be left in its checkpoints.
func (r *Report) AddUnreplaced(fingerprints []string) {
	listed := r.Unreplaced()
	for i, fingerprint := range fingerprints {
		if _, found := slices.BinarySearch(listed, fingerprint); !found {
			r.Findings = append(r.Findings, Finding{
				Place: Place{File: "(see the parent's scan)"}, ID: fmt.Sprint("parent-", i+1), Rule: "from-parent", Status: Open, Fingerprint: fingerprint,
			})
		}
	}
}

// Replace writes the stand-ins over their credentials in the image that the report is of, and removes
// the pid files of its parent's processes. Nothing else may have written to the image since, and no dockerd may be running.
func (r *Report) Replace(ctx context.Context, image *os.Root, standIns map[string]string) error {
	query := r.Index.Query()
	replacer, files := scan.NewReplacer(standIns, query), tree.Tree{Root: image}
	// What counts everywhere is found again by its bytes.
	atOffsets := func(note *scan.Note) []scan.Hit {
		return slices.DeleteFunc(slices.Concat(note.Hits, note.Copies), func(hit scan.Hit) bool {
			return !replacer.Replaces(hit.Value) || query[hit.Value] == scan.Everywhere || hit.Offset < 0
		})
	}
	for name, note := range r.Index.Notes() {
		isReplaced := func(hit scan.Hit) bool { return !hit.InHistory && replacer.Replaces(hit.Value) }
		part, _, _ := dataroot.Locate(strings.TrimPrefix(name, DataDir+"/"))
		var err error
		switch {
		case part == dataroot.ImageConfigs, part == dataroot.ImageRecords:
		case r.stalePIDs[name]:
			err = files.Find(name, tree.Entry.Remove)
		case slices.ContainsFunc(note.Hits, isReplaced), slices.ContainsFunc(note.Copies, isReplaced):
			err = files.Find(name, func(file tree.Entry) error { return replacer.InFile(ctx, file, atOffsets(note)) })
		}
		if err != nil {
			return fmt.Errorf("replace the credentials in %.300q: %w", name, err)
		}
	}
	if len(standIns) == 0 {
		return nil
	}
	docker, err := dataroot.In(image, DataDir)
	if err != nil {
		return err
	}
	defer docker.Close()
	err = docker.EditSettings(func(setting dataroot.Setting) {
		edited := replacer.InText(strings.Join(setting.Words, "\n"), atOffsets(noteOf(setting, query.Common())))
		for i, word := range setting.Words {
			setting.Words[i], edited = edited[:len(word)], edited[min(len(word)+1, len(edited)):]
		}
	})
	if err != nil {
		return err
	}
	return files.Walk(ctx, path.Join(DataDir, dataroot.ContainersDir), func(file tree.Entry) error {
		if !file.IsFile() {
			return nil
		}
		return replacer.InFile(ctx, file, nil)
	})
}
