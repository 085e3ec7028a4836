package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	nameTag = "bulkhead.name="
	guidTag = "bulkhead.guid="
)

// Snapshot is one backup.
type Snapshot struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Host string    `json:"hostname"`
	Tags []string  `json:"tags"`
}

// shortID is an id as restic shows it. The field short_id of its JSON is deprecated.
func shortID(id string) string { return id[:min(len(id), 8)] }

// Name returns the name that the repo had.
func (s Snapshot) Name() string { return s.tag(nameTag) }

// GUID returns the GUID that the repo had.
func (s Snapshot) GUID() string { return s.tag(guidTag) }

func (s Snapshot) tag(prefix string) string {
	for _, tag := range s.Tags {
		if value, found := strings.CutPrefix(tag, prefix); found {
			return value
		}
	}
	return ""
}

// Snapshots lists the backups of every repo in the store, newest first.
func (s Store) Snapshots(ctx context.Context) ([]Snapshot, error) {
	listed, err := s.output(ctx, "snapshots", "--json", "--no-lock")
	if err != nil {
		return nil, err
	}
	var snapshots []Snapshot
	if err := json.Unmarshal(listed, &snapshots); err != nil {
		return nil, fmt.Errorf("read restic's list of snapshots: %w", err)
	}
	for i := range snapshots {
		snapshots[i].ID = shortID(snapshots[i].ID)
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int { return b.Time.Compare(a.Time) })
	return slices.DeleteFunc(snapshots, func(s Snapshot) bool { return s.GUID() == "" }), nil
}

// OpenOrInit is Snapshots, but makes the store if there is none. restic never makes one over another.
func (s Store) OpenOrInit(ctx context.Context) ([]Snapshot, error) {
	// In this order, since a newer restic waits a quarter of an hour for a missing bucket.
	if _, err := s.output(ctx, "init"); !errors.Is(err, errInitialized) {
		return nil, err
	}
	return s.Snapshots(ctx)
}

// Pick returns the newest of the snapshots that match, or the one of them with that id.
func Pick(snapshots []Snapshot, id string, match func(Snapshot) bool) (Snapshot, error) {
	for _, snapshot := range snapshots {
		if match(snapshot) && (id == "" || strings.HasPrefix(id, snapshot.ID)) {
			return snapshot, nil
		}
	}
	return Snapshot{}, ErrNoSnapshot
}

// Expire removes what retention does not keep of one repo's snapshots, and frees their space.
func (s Store) Expire(ctx context.Context, name, guid string, retention Retention) error {
	if len(retention) == 0 {
		return nil
	}
	args := append([]string{"forget", "--prune", "--group-by", "tags", "--tag", tags(name, guid)}, retention...)
	return s.runLocking(ctx, 0, invocation{args: args})
}

func tags(name, guid string) string { return nameTag + name + "," + guidTag + guid }
