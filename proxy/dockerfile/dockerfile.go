// Package dockerfile rebuilds a Dockerfile for the classic builder, with every image that it
// reads pinned to an id and every download refused. Parsers of different ages disagree about
// continued lines and here-documents, so the result has one whole instruction on each line.
package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"bulkhead/proxy/refusal"
)

// File is a parsed Dockerfile, or the changes of a commit.
type File struct {
	escape rune
	nodes  []*parser.Node
}

func invalid(format string, args ...any) *refusal.Error {
	return refusal.Malformed("Dockerfile: "+format, args...)
}

// Parse never quotes a line in an error, since it may set a secret.
func Parse(text string) (*File, error) {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return nil, invalid("it is in UTF-16, which Docker does not read").WithHint("save it as UTF-8")
	}
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, invalid("it is empty or cannot be parsed%s", lineOf(err))
	}
	for _, node := range parsed.AST.Children {
		node.Value = strings.ToLower(node.Value)
		_, known := command.Commands[node.Value]
		switch {
		case !known:
			return nil, invalid("line %d has an unknown instruction", node.StartLine)
		case len(node.Heredocs) > 0:
			return nil, invalid("the here-document on line %d needs BuildKit", node.StartLine)
		case strings.HasSuffix(strings.TrimSpace(node.Original), string(parsed.EscapeToken)):
			return nil, invalid("line %d ends in an escape character", node.EndLine)
		}
	}
	return &File{parsed.EscapeToken, parsed.AST.Children}, nil
}

func lineOf(err error) string {
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
		return fmt.Sprintf(" at line %d", located.Locations[0][0].Start.Line)
	}
	return ""
}

// Lines returns the file, with one instruction in each string after the first.
func (f *File) Lines() []string {
	lines := []string{"# escape=" + string(f.escape)}
	for _, node := range f.nodes {
		lines = append(lines, node.Original)
	}
	return lines
}

// Labels returns the keys that LABEL instructions set, as written.
func (f *File) Labels() []string {
	var keys []string
	for _, node := range f.nodes {
		if node.Value == command.Label {
			for pair := range slices.Chunk(arguments(node), 3) { // key, value, separator
				keys = append(keys, strings.Trim(pair[0], `"'`))
			}
		}
	}
	return keys
}

func arguments(node *parser.Node) []string {
	var words []string
	for word := node.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	return words
}

// CheckTriggers refuses an image's ONBUILD instructions if they read another image or download.
func (b Build) CheckTriggers(triggers []string) error {
	for _, trigger := range triggers {
		file, err := Parse(trigger)
		if err != nil {
			return err
		}
		for _, node := range file.nodes {
			if err := b.checkTrigger(node); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b Build) checkTrigger(node *parser.Node) error {
	if strings.EqualFold(node.Value, command.Label) && !b.OnlyImages {
		return refusal.Forbidden("dockerfile", "an ONBUILD LABEL could name another tenant").WithHint("put the LABEL in the Dockerfile itself")
	}
	if slices.ContainsFunc(node.Flags, func(flag string) bool { return strings.HasPrefix(flag, "--from") }) {
		return refusal.Forbidden("dockerfile", "an ONBUILD instruction with --from reads an image that cannot be checked").
			WithHint("put the COPY in the Dockerfile itself")
	}
	return cmp.Or(checkFlags(node, node.Flags), b.checkDownloads(node))
}

// checkDownloads refuses an ADD whose source is a URL, or may become one once it is expanded.
func (b Build) checkDownloads(node *parser.Node) error {
	words := arguments(node)
	if strings.ToLower(node.Value) != command.Add || len(words) == 0 {
		return nil
	}
	for _, source := range words[:len(words)-1] {
		literal, expands := source, false
		if end := strings.IndexAny(source, "$\"'\\`"); end >= 0 {
			literal, expands = source[:end], true
		}
		for _, scheme := range []string{"http://", "https://"} {
			if !b.OnlyImages && (strings.HasPrefix(literal, scheme) || expands && strings.HasPrefix(scheme, literal)) {
				return refusal.Forbidden("dockerfile", "an ADD on line %d could have the daemon download from the host's network", node.StartLine).
					WithHint("download in a RUN step; begin a local source that has a variable with ./")
			}
		}
	}
	return checkFlags(node, node.Flags)
}
