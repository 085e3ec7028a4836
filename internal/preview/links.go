package preview

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"sync"
	"time"

	"bulkhead/internal/caller"
	"bulkhead/internal/durable"
	"bulkhead/internal/fault"
)

const (
	linksVersion = 1
	maxPerFork   = 100
)

// ErrTooMany is a fork that has its share of links.
var ErrTooMany = fault.New(fault.Failed, fmt.Sprintf("a fork can have at most %d preview links", maxPerFork)).
	Try("End them", "bulkhead", "repo", "preview", "--name", fault.Repo, "--revoke")

// Link lets the holder of a token reach one port of a fork.
type Link struct {
	GUID    string    `json:"guid"`
	Port    uint16    `json:"port"`
	Expires time.Time `json:"expires"`
	// Issuer made the link, which works only while they could make it again.
	Issuer caller.Identity `json:"issuer"`
}

// label is the first part of the host name. A later fork of the same name gets another.
func (l Link) label() string { return fmt.Sprintf("%.16s-%d", digest(l.GUID), l.Port) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Links is the file of links. It holds their tokens' hashes only.
type Links struct {
	path string
	mu   sync.Mutex
	// byHash is replaced, never changed.
	byHash map[string]Link
}

type linksFile struct {
	Version int             `json:"version"`
	Links   map[string]Link `json:"links"`
}

// OpenLinks takes a missing file for an empty one.
func OpenLinks(path string) (*Links, error) {
	file := linksFile{Version: linksVersion}
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s, whose removal would only end all preview links: %w", path, err)
	}
	if file.Version != linksVersion {
		return nil, fmt.Errorf("%s has version %d, and this Bulkhead reads version %d: upgrade Bulkhead", path, file.Version, linksVersion)
	}
	return &Links{path: path, byHash: file.Links}, nil
}

// Add stores a link and returns its token.
func (l *Links) Add(link Link) (token string, _ error) {
	token = rand.Text()
	return token, l.update(func(links map[string]Link) error {
		count := 0
		for _, other := range links {
			if other.GUID == link.GUID {
				count++
			}
		}
		if count >= maxPerFork {
			return ErrTooMany
		}
		links[digest(token)] = link
		return nil
	})
}

// Revoke ends the links to a port of a fork, or with port 0 all of the fork's.
func (l *Links) Revoke(guid string, port uint16) (count int, err error) {
	err = l.update(func(links map[string]Link) error {
		count = len(links)
		maps.DeleteFunc(links, func(_ string, link Link) bool { return link.GUID == guid && (port == 0 || link.Port == port) })
		count -= len(links)
		return nil
	})
	return count, err
}

func (l *Links) update(edit func(map[string]Link) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	links := map[string]Link{}
	for hash, link := range l.byHash {
		if time.Now().Before(link.Expires) {
			links[hash] = link
		}
	}
	if err := edit(links); err != nil {
		return err
	}
	content, err := json.Marshal(linksFile{linksVersion, links})
	if err != nil {
		return err
	}
	if err := durable.WriteFile(l.path, content, 0o600); err != nil {
		return err
	}
	l.byHash = links
	return nil
}

func (l *Links) find(token string) (Link, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	link, found := l.byHash[digest(token)]
	return link, found && time.Now().Before(link.Expires)
}
