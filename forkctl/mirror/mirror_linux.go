// Package mirror fills a new repo from a stack that runs elsewhere, which it only reads.
//
// Fill goes in this order, and the caller makes the result visible in one step, or throws it away:
//
//  1. Survey the source, and refuse whatever has no rule or cannot be copied consistently.
//  2. Copy the images and the files that have changed. A database's own files are never among them.
//  3. Replace credentials by stand-ins, and only then have compose create the containers.
//  4. Start each database, so that its image sets it up anew, and load it from a snapshot of the source's.
//
// The application's own containers are created, and never started.
package mirror

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"bulkhead/forkctl/mirror/anonymize"
	"bulkhead/forkctl/mirror/database"
	"bulkhead/forkctl/rekey"
	"bulkhead/forkctl/seed"
	"bulkhead/internal/fault"
)

// Spec is what a mirror is made from. It holds credentials, and is stored sealed.
type Spec struct {
	// Repo is a grand on this host. Otherwise Folder is the compose folder, on the host of Docker if that is set.
	Repo     string `json:"repo,omitempty"`
	RepoGUID string `json:"repo_guid,omitempty"`
	Folder   string `json:"folder,omitempty"`
	Docker   string `json:"docker,omitempty"`
	// URLs are the databases that fill services, by service.
	URLs map[string]string `json:"urls,omitempty"`
	// PlainCopy are the services whose data may be copied without a snapshot.
	PlainCopy []string `json:"plain_copy,omitempty"`
	// Rules is nil if everything is copied as it is.
	Rules *string `json:"rules,omitempty"`
	// Key is the secret that replacements depend on.
	Key []byte `json:"key"`
	// Kept are the columns that a table's `keep` covered when the rules were first used. It is nil until then.
	Kept map[string]bool `json:"kept"`
}

// Check refuses what is wrong whatever the source holds.
func (s Spec) Check() error {
	_, err := s.rules()
	for service, text := range s.URLs {
		if _, urlErr := database.ParseURL(text); urlErr != nil {
			err = fmt.Errorf("service %q: %w", service, urlErr)
		}
	}
	if err != nil {
		return fault.Errorf(fault.Usage, "%v", err).Try("Fix that, and run the command again")
	}
	return nil
}

func (s Spec) rules() (*anonymize.Rules, error) {
	if s.Rules == nil {
		return nil, nil
	}
	return anonymize.Parse([]byte(*s.Rules))
}

// RulesDigest tells one set of rules from another. It is empty if there are none.
func (s Spec) RulesDigest() string {
	if s.Rules == nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(*s.Rules)))
}

// String describes the source, without any login.
func (s Spec) String() string {
	text := s.Repo + s.Folder
	if s.Docker != "" {
		text += " at " + s.Docker
	}
	var urls []string
	for _, service := range slices.Sorted(maps.Keys(s.URLs)) {
		if u, err := database.ParseURL(s.URLs[service]); err == nil {
			urls = append(urls, service+" from "+u.String())
		}
	}
	return strings.Join(append([]string{text}, urls...), ", ")
}

// Source is the way to a Spec's stack.
type Source struct {
	// Docker is nil if there is only a folder.
	Docker *client.Client
	// Folder is where the project lies on Docker's host.
	Folder string
	// Checkpoint is set if Docker is that of a throwaway copy, in which nothing runs. Ran are the containers that did.
	Checkpoint bool
	Ran        []string
	// Describe reads a compose folder of this host, for a project that runs nowhere.
	Describe func(ctx context.Context, dir string) (Folder, error)
}

// Folder is what a compose folder asks for.
type Folder struct {
	Project string
	// Images are by name, and Writable are the paths in the folder that services bind for writing.
	Images, Writable []string
}

// Target is the repo to fill. It is empty or a copy of the last result, and nobody else gets in.
type Target interface {
	// Start starts its dockerd, unless that runs. The client is good until ReplaceCredentials.
	Start(context.Context) (*client.Client, error)
	// Network is the namespace of that dockerd.
	Network() (*os.File, error)
	// Open opens the working folder, or with a name the data of that volume.
	Open(volume string) (*os.Root, error)
	// ManifestPath is that of a file which stays with the image, and which no container sees.
	ManifestPath() string
	// SetOrigin gives it its compose project, and the paths that stand for ones in its folder.
	SetOrigin(project string, aliases seed.Aliases) error
	// ReplaceCredentials stops dockerd and puts in stand-ins. known are further credentials, with their names.
	ReplaceCredentials(ctx context.Context, known map[string]string) ([]rekey.Credential, error)
	// CreateContainers has compose create the project's containers. It may pull images.
	CreateContainers(context.Context) error
	// Rekey starts containers whose data was copied as files, and gives their accounts the stand-ins.
	Rekey(ctx context.Context, containers []string) error
}

// Job is one use of a source.
type Job struct {
	Spec   Spec
	Source Source
	// Progress and Warn may be called from several goroutines.
	Progress, Warn func(string)
}

func (j Job) progressf(format string, args ...any) { j.Progress(fmt.Sprintf(format, args...)) }
func (j Job) warnf(format string, args ...any)     { j.Warn(fmt.Sprintf(format, args...)) }

// Result is what Fill has learnt.
type Result struct {
	// Created are the target's containers, and Running those whose counterparts run at the source.
	Created, Running []string
	// Kept is the next value of Spec.Kept.
	Kept map[string]bool
	// Files were fetched, with so many Bytes in them.
	Files, Bytes int64
}

// Fill makes target a copy of the source. After an error it is partly filled, and must be thrown away.
func (j Job) Fill(ctx context.Context, target Target) (Result, error) {
	rules, err := j.Spec.rules()
	if err != nil {
		return Result{}, err
	}
	s, err := j.survey(ctx)
	if err != nil {
		return Result{}, err
	}
	c := &copier{stack: s, target: target, rules: rules, key: anonymize.NewKey(j.Spec.Key), kept: map[string]bool{}}
	for _, step := range []func(context.Context) error{c.applyRules, c.prepare, c.copyDatabases, c.rekeyPlainCopies} {
		if err := step(ctx); err != nil {
			return Result{}, err
		}
	}
	result := Result{Running: c.toResume(), Kept: c.kept, Files: c.fetchedFiles, Bytes: c.fetchedBytes}
	for _, made := range c.containers {
		result.Created = append(result.Created, made.ID)
	}
	return result, nil
}
