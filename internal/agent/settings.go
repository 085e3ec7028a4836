package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/tailscale/hujson"

	"bulkhead/internal/text"
)

// Settings is a JSON or TOML file of which the sandbox gets only what is listed.
// The rest may hold the tokens of other services and other projects.
type Settings struct {
	File string
	// Keep and Keys are paths with dots, in which * is any name. Keys are where the file has the agent's own key.
	Keep, Keys []string
	// Force are the values, by such paths, that let the agent start with no question and without a sandbox of its own.
	Force map[string]any
}

// document is a file of settings, whose shape is its vendor's to change.
type document map[string]any

// readSettings returns nil for a file that is not there.
func readSettings(file string) (doc document, _ error) {
	content, err := os.ReadFile(file)
	if content = text.Decode(content); errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(content)) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	decode, format := unmarshalCommented, "JSON"
	if path.Ext(file) == ".toml" {
		decode, format = toml.Unmarshal, "TOML"
	}
	if decode(content, &doc) != nil { // The cause may quote a key.
		return nil, errors.New(file + " is not " + format + ", so its settings cannot be told from its secrets: mend it, or use --profile none")
	}
	return doc, nil
}

func unmarshalCommented(content []byte, value any) error {
	content, err := hujson.Standardize(append(content, '\n')) // A comment must end with its line.
	if err != nil {
		return err
	}
	return json.Unmarshal(content, value)
}

// tables returns those in a list.
func tables(value any) (found []document) {
	list, _ := value.([]any)
	for _, item := range list {
		if table, isTable := item.(map[string]any); isTable {
			found = append(found, table)
		}
	}
	return found
}

func (d document) encode(file string) ([]byte, error) {
	if path.Ext(file) == ".toml" {
		return toml.Marshal(d)
	}
	return json.MarshalIndent(d, "", "  ")
}

// each visits the values at a path with dots.
func (d document) each(pattern string, visit func(at []string, value any)) {
	var descend func(d document, at, rest []string)
	descend = func(d document, at, rest []string) {
		for name, value := range d {
			if rest[0] != "*" && rest[0] != name {
				continue
			}
			here := append(slices.Clip(at), name)
			if len(rest) == 1 {
				visit(here, value)
			} else if below, isTable := value.(map[string]any); isTable {
				descend(below, here, rest[1:])
			}
		}
	}
	descend(d, nil, strings.Split(pattern, "."))
}

func (d document) at(names ...string) any {
	for _, name := range names[:len(names)-1] {
		d, _ = d[name].(map[string]any)
	}
	return d[names[len(names)-1]]
}

// text returns the string at a path, or "".
func (d document) text(names ...string) string {
	value, _ := d.at(names...).(string)
	return value
}

func (d document) set(value any, at ...string) {
	for _, name := range at[:len(at)-1] {
		if _, isTable := d[name].(map[string]any); !isTable {
			d[name] = map[string]any{}
		}
		d = d[name].(map[string]any)
	}
	d[at[len(at)-1]] = value
}
