package anonymize

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	errNotJSON = errors.New("its rule has paths, and one of its values is not JSON")
	errTooLong = errors.New("one of its values no longer fits once its paths are replaced")
)

// A pathNode is the rule for one place in a document. Arrays are passed through, so a path does not mention them.
type pathNode struct {
	// kind is empty where only deeper paths have a rule.
	kind    Kind
	members map[string]*pathNode
	replace Replacer
}

// inJSON takes paths such as contact.email or $.cards[*].*, and drops every member that none of them covers.
func (k *Key) inJSON(paths map[string]Kind, length int) Replacer {
	root := &pathNode{}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		node := root
		steps := strings.NewReplacer("[*]", "", "[]", "").Replace(strings.TrimPrefix(path, "$"))
		for name := range strings.FieldsFuncSeq(steps, func(r rune) bool { return r == '.' }) {
			if node.members == nil {
				node.members = map[string]*pathNode{}
			}
			if node.members[name] == nil {
				node.members[name] = &pathNode{}
			}
			node = node.members[name]
		}
		if node.kind = paths[path]; node.kind != "" && node.kind != Keep {
			node.replace, _ = k.scalar(node.kind, &Column{Class: Text}) // Text takes every kind.
		}
	}
	return func(dst, value []byte) ([]byte, error) {
		if len(value) == 0 {
			return dst, nil
		}
		in := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		out, err := root.rewrite(dst, in, root)
		switch {
		case err != nil: // It would quote the value.
			return nil, errNotJSON
		case length > 0 && utf8.RuneCount(out[len(dst):]) > length:
			return nil, errTooLong
		}
		return out, nil
	}
}

// rewrite appends the next value. n is its own node, or nil, and ruling the nearest above it that has a kind.
func (n *pathNode) rewrite(dst []byte, in *jsontext.Decoder, ruling *pathNode) ([]byte, error) {
	isLeaf := n == nil || n.members == nil
	if n != nil && n.kind != "" {
		ruling = n
	}
	next := in.PeekKind()
	switch {
	case isLeaf && ruling.kind == Clear:
		return append(dst, "null"...), in.SkipValue()
	case (next == '{' || next == '[') && (!isLeaf || ruling.kind != Keep):
		return n.rewriteContainer(dst, in, ruling)
	}
	value, err := in.ReadValue()
	switch {
	case err != nil || ruling.kind == Keep || next == 'n':
		return append(dst, value...), err
	case ruling.kind == "" || ruling.kind == Clear:
		return append(dst, "null"...), nil
	case next == 't' || next == 'f':
		return append(dst, "false"...), nil
	case next == '"':
		value, _ = jsontext.AppendUnquote(nil, value) // It mends invalid UTF-8, and says so.
	}
	replaced, err := ruling.replace(nil, value)
	if next == '"' {
		dst, _ = jsontext.AppendQuote(dst, replaced) // Likewise.
	} else if replaced = bytes.TrimLeft(replaced, "0"); jsontext.Value(replaced).IsValid() {
		dst = append(dst, replaced...)
	} else {
		dst = append(dst, '0')
	}
	return dst, err
}

func (n *pathNode) rewriteContainer(dst []byte, in *jsontext.Decoder, ruling *pathNode) ([]byte, error) {
	opening, err := in.ReadToken()
	isObject := opening.Kind() == '{'
	dst = append(dst, byte(opening.Kind()))
	for start := len(dst); err == nil && in.PeekKind() != '}' && in.PeekKind() != ']'; {
		before, member := len(dst), n
		if before > start {
			dst = append(dst, ',')
		}
		if isObject {
			var name jsontext.Token
			if name, err = in.ReadToken(); err != nil {
				break
			}
			// A member's name can be personal too, so it stays only if a rule names or keeps it.
			if member = n.member(name.String()); member == nil && ruling.kind != Keep {
				dst, err = dst[:before], in.SkipValue()
				continue
			}
			dst, _ = jsontext.AppendQuote(dst, name.String()) // It mends invalid UTF-8, and says so.
			dst = append(dst, ':')
		}
		dst, err = member.rewrite(dst, in, ruling)
	}
	if err != nil {
		return nil, err
	}
	closing, err := in.ReadToken()
	return append(dst, byte(closing.Kind())), err
}

func (n *pathNode) member(name string) *pathNode {
	if n == nil {
		return nil
	}
	if named := n.members[name]; named != nil {
		return named
	}
	return n.members["*"]
}
