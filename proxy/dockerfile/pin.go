package dockerfile

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// Build is what a Dockerfile is rebuilt for.
type Build struct {
	Args   map[string]*string
	Target string
	// Pin returns the id of an image that is a stage's base, or else is copied from.
	Pin func(name string, isBase bool) (id string, err error)
	// Prologue is an instruction to begin each stage with.
	Prologue string
	// OnlyImages is for a daemon that nobody shares, where a build may download and label what it likes.
	OnlyImages bool
}

const (
	maxGlobals   = 500
	maxExpansion = 64 << 10
)

var (
	replacement = regexp.MustCompile(`\$\{[^}:]*/`)
	plainFlag   = regexp.MustCompile(`^--[a-z-]+(=[\w$:{}./,-]*)?$`)
	stageName   = regexp.MustCompile(`^[a-z][a-z0-9_.-]*$`)
)

type rebuilder struct {
	Build
	lexer   *shell.Lex
	globals []string // the ARGs before the first FROM, as NAME=value
	longest int      // of their values
	stages  []string // the names so far; the last is the current stage's
}

// Rebuild returns the Dockerfile up to the end of the target stage, with its images pinned.
func (f *File) Rebuild(build Build) (string, error) {
	r := rebuilder{Build: build, lexer: shell.NewLex(f.escape)}
	lines := f.Lines()[:1]
	for _, node := range f.nodes {
		if node.Value == command.From && build.Target != "" && slices.Contains(r.stages, strings.ToLower(build.Target)) {
			break
		}
		line, err := r.rebuild(node)
		if err != nil {
			return "", err
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + "\n", nil
}

func (r *rebuilder) rebuild(node *parser.Node) (string, error) {
	switch {
	case node.Value == command.From:
		return r.from(node)
	case node.Value == command.Copy && len(node.Flags) > 0:
		return r.copy(node)
	case node.Value == command.Arg && len(r.stages) == 0:
		return node.Original, r.declare(node)
	case node.Value == command.Onbuild && node.Next != nil && len(node.Next.Children) > 0:
		return node.Original, r.checkTrigger(node.Next.Children[0])
	}
	return node.Original, r.checkDownloads(node)
}

func (r *rebuilder) expand(node *parser.Node, word string) (string, error) {
	// Each ARG can double the one before, and a replacement can square it.
	if len(r.globals) > maxGlobals || strings.Count(word, "$")*r.longest > maxExpansion || replacement.MatchString(word) {
		return "", invalid("by line %d there are over %d ARGs before FROM, or one that is too long or replaces a pattern", node.StartLine, maxGlobals)
	}
	expanded, _, err := r.lexer.ProcessWord(word, shell.EnvsFromSlice(r.globals))
	if err != nil {
		return "", invalid("the variables on line %d cannot be expanded", node.StartLine)
	}
	return expanded, nil
}

func (r *rebuilder) declare(node *parser.Node) error {
	for _, declaration := range arguments(node) {
		name, fallback, hasValue := strings.Cut(declaration, "=")
		value, err := r.expand(node, fallback)
		if err != nil {
			return err
		}
		if given := r.Args[name]; given != nil {
			value, hasValue = *given, true
		}
		if hasValue {
			r.globals, r.longest = append(r.globals, name+"="+value), max(r.longest, len(value))
		}
	}
	return nil
}

func (r *rebuilder) from(node *parser.Node) (string, error) {
	words, name := arguments(node), ""
	if len(words) == 3 && strings.EqualFold(words[1], "as") && stageName.MatchString(strings.ToLower(words[2])) {
		name = strings.ToLower(words[2])
	} else if len(words) != 1 {
		return "", invalid("line %d is not of the form FROM IMAGE [AS NAME]", node.StartLine)
	}
	base, err := r.expand(node, words[0])
	switch {
	case err != nil:
	case base != "" && slices.Contains(r.stages, strings.ToLower(base)):
		base = strings.ToLower(base)
	case base != "scratch":
		base, err = r.Pin(base, true)
	}
	if err != nil {
		return "", err
	}
	r.stages = append(r.stages, name)
	if name != "" {
		base += " AS " + name
	}
	return withFlags(node, node.Flags, strings.TrimSpace(base+"\n"+r.Prologue))
}

func (r *rebuilder) copy(node *parser.Node) (_ string, err error) {
	flags := slices.Clone(node.Flags)
	for i, flag := range flags {
		source, ok := strings.CutPrefix(flag, "--from=")
		if !ok || source == "" {
			continue
		}
		// The builder takes the current stage's own name for an image's.
		finished := r.stages[:max(len(r.stages)-1, 0)]
		if stage := slices.Index(finished, strings.ToLower(source)); stage >= 0 {
			source = strconv.Itoa(stage)
		} else if stage, notIndex := strconv.Atoi(source); notIndex != nil || stage < 0 || stage >= len(finished) {
			if source, err = r.Pin(source, false); err != nil {
				return "", err
			}
		}
		flags[i] = "--from=" + source
	}
	paths, err := json.Marshal(arguments(node))
	if err != nil {
		return "", invalid("line %d is not UTF-8", node.StartLine)
	}
	return withFlags(node, flags, string(paths))
}

func withFlags(node *parser.Node, flags []string, rest string) (string, error) {
	return strings.Join(slices.Concat([]string{strings.ToUpper(node.Value)}, flags, []string{rest}), " "), checkFlags(node, flags)
}

// checkFlags refuses options that two parsers might split in different places.
func checkFlags(node *parser.Node, flags []string) error {
	for _, flag := range flags {
		if !plainFlag.MatchString(flag) {
			return invalid("an option on line %d has a space, a quote or another unusual character", node.StartLine)
		}
	}
	return nil
}
