package envfile

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"bulkhead/secretsfs/reference"
)

// Plan is what lifting a file comes to.
type Plan struct {
	// Values are what to store, and Content is the file without them.
	Values  map[string]string
	Content []byte
	// Kept says why each of the other wanted variables stays.
	Kept map[string]string
}

// Keys returns the lifted keys in order.
func (p Plan) Keys() []string { return slices.Sorted(maps.Keys(p.Values)) }

// Reasons returns a sentence for each variable that stays.
func (p Plan) Reasons(file string) (sentences []string) {
	for _, key := range slices.Sorted(maps.Keys(p.Kept)) {
		sentences = append(sentences, fmt.Sprintf("%s stays in %s, and so in the image: %s", key, file, p.Kept[key]))
	}
	return sentences
}

// Plan lifts those of the wanted variables that will go on working. render gives
// the project's `compose config` with these variables overridden, or nil if it has none.
func (f *File) Plan(wanted []string, render func(overrides map[string]string) ([]byte, error)) (Plan, error) {
	plan := Plan{Values: map[string]string{}, Kept: map[string]string{}}
	for _, key := range wanted {
		if obstacle := f.Obstacle(key); obstacle != "" {
			plan.Kept[key] = obstacle
		} else {
			plan.Values[key] = f.Values[key]
		}
	}
	if len(plan.Values) == 0 {
		return plan, nil
	}
	_, after, err := f.Lift(plan.Keys())
	if err != nil {
		return plan, err
	}
	maps.DeleteFunc(after.Values, func(_, value string) bool { return !reference.In(value) })
	before := maps.Clone(f.Values)
	maps.DeleteFunc(before, func(name, _ string) bool { return after.Values[name] == "" })
	config, err := render(after.Values)
	if err != nil {
		return plan, err
	}
	original, err := render(before)
	if err != nil {
		return plan, err
	}
	for key, reason := range obstacles(original, config, after.Values, plan.Values) {
		if _, lifting := plan.Values[key]; lifting {
			delete(plan.Values, key)
			plan.Kept[key] = reason
		}
	}
	plan.Content, _, err = f.Lift(plan.Keys())
	return plan, err
}

// resolvedPlace matches the places of a compose file that become a process's environment or arguments.
var resolvedPlace = regexp.MustCompile(`^services\x00[^\x00]+\x00(((post_start|pre_stop)\x00)?(environment|command)|entrypoint|healthcheck\x00test)(\x00|$)`)

// obstacles compares a project as compose renders it with values and with references. It
// returns a reason for each key whose reference would not give a container the same bytes.
func obstacles(before, after []byte, overrides, values map[string]string) map[string]string {
	reasons := map[string]string{}
	expand := func(text string) string {
		return reference.Expand(text, func(key string) string { return cmp.Or(values[key], reference.To(key)) })
	}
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
			} else if was == nil || expand(was.Value) != expand(text) {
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
