package lift

import (
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"bulkhead/internal/reference"
)

// resolvedPlace matches the places of a compose file that become a process's environment or arguments.
var resolvedPlace = regexp.MustCompile(`^services\x00[^\x00]+\x00(((post_start|pre_stop)\x00)?(environment|command)|entrypoint|healthcheck\x00test)(\x00|$)`)

// compare takes a project as compose renders it with values and with references. It
// returns a reason for each key whose reference would not give a container the same bytes.
func compare(before, after []byte, overrides, values map[string]string) map[string]string {
	reasons := map[string]string{}
	var visit func(was, node *yaml.Node, at []string)
	visit = func(was, node *yaml.Node, at []string) {
		if len(at) > 0 && strings.HasPrefix(at[len(at)-1], "x-") && len(at) != 2 {
			return
		}
		if was != nil && len(was.Content) != len(node.Content) {
			was = nil
		}
		text, place := node.Value, strings.Join(at, ".")
		if len(at) == 3 && at[0] != "services" && at[2] == "environment" { // Compose copies this variable into the container.
			text = overrides[text]
		}
		for _, key := range reference.Keys(text) {
			if !resolvedPlace.MatchString(strings.Join(at, "\x00")) {
				reasons[key] = "compose uses it in " + place + ", where a secret does not work"
			} else if was == nil || reference.Resolve(was.Value, values) != reference.Resolve(text, values) {
				reasons[key] = "compose splits or unquotes its value in " + place + "; write that as a list"
			}
		}
		for i, child := range node.Content {
			var old *yaml.Node
			if was != nil {
				old = was.Content[i]
			}
			if node.Kind == yaml.MappingNode && i%2 == 1 {
				if field := node.Content[i-1].Value; len(at) == 2 && old != nil && (field == "command" || field == "entrypoint") {
					old, child = split(old), split(child)
				}
				visit(old, child, append(slices.Clip(at), node.Content[i-1].Value))
			} else {
				visit(old, child, at)
			}
		}
	}
	var original, document yaml.Node
	if yaml.Unmarshal(before, &original) == nil && yaml.Unmarshal(after, &document) == nil {
		visit(&original, &document, nil)
	}
	return reasons
}

// split turns a command that is one string, as compose 1 prints it, into the list that a container gets.
func split(command *yaml.Node) *yaml.Node {
	var words types.ShellCommand
	if command.Kind != yaml.ScalarNode || words.DecodeMapstructure(command.Value) != nil {
		return command
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, word := range words {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: word})
	}
	return list
}
