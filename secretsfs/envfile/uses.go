package envfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
	config, err := render(after.Values)
	if err != nil {
		return plan, err
	}
	for key, place := range misplaced(config, after.Values) {
		if _, lifting := plan.Values[key]; lifting {
			delete(plan.Values, key)
			plan.Kept[key] = "compose uses it in " + place + ", and a secret works only in a service's environment"
		}
	}
	plan.Content, _, err = f.Lift(plan.Keys())
	return plan, err
}

// misplaced returns a place for each reference that nothing would swap for its value.
func misplaced(config []byte, overrides map[string]string) map[string]string {
	places := map[string]string{}
	var visit func(node *yaml.Node, at []string)
	visit = func(node *yaml.Node, at []string) {
		inEnvironment := len(at) == 3 && at[2] == "environment"
		if inEnvironment && at[0] == "services" || len(at) > 0 && strings.HasPrefix(at[len(at)-1], "x-") {
			return
		}
		text := node.Value
		if inEnvironment { // A secret or config that compose fills from the variable of this name.
			text = overrides[text]
		}
		for _, key := range reference.Keys(text) {
			places[key] = strings.Join(at, ".")
		}
		for i, child := range node.Content {
			if node.Kind == yaml.MappingNode && i%2 == 1 {
				visit(child, append(slices.Clip(at), node.Content[i-1].Value))
			} else {
				visit(child, at)
			}
		}
	}
	var document yaml.Node
	if yaml.Unmarshal(config, &document) == nil {
		visit(&document, nil)
	}
	return places
}
