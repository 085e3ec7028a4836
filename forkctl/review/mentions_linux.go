package review

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"bulkhead/internal/text"
)

// A mention is a path as a file spells it, and what the file uses it as.
type mention struct {
	path string
	hold Hold
}

var (
	envFileFlag     = regexp.MustCompile(`--env-file[= \t]+(?:"([^"\n]+)"|'([^'\n]+)'|([^\s;]+))`)
	composeCommand  = regexp.MustCompile(`compose[ \t](\\\r?\n|[^\n;&|])*`)
	composeFileFlag = regexp.MustCompile(`(?:-f|--file)[= \t]+["']?([^\s"']+\.ya?ml)`)
	composeFileList = regexp.MustCompile(`(?m)^\s*(?:export\s+)?COMPOSE_FILE\s*=\s*["']?([^\r\n"'#]+)`)
)

// mentions returns the env files that a hook file, a compose file or .env names, and the compose files that may name more.
func mentions(kind Hold, content []byte) (found []mention) {
	content = text.Decode(content)
	if kind == ComposeFile {
		var document yaml.Node
		_ = yaml.Unmarshal(content, &document) // Compose would not load it either.
		return inCompose(nil, &document, "", map[use]bool{})
	}
	for _, flag := range envFileFlag.FindAllStringSubmatch(string(content), -1) {
		found = append(found, mention{flag[1] + flag[2] + flag[3], EnvFile})
	}
	for _, flag := range composeFileFlag.FindAllStringSubmatch(strings.Join(composeCommand.FindAllString(string(content), -1), "\n"), -1) {
		found = append(found, mention{flag[1], ComposeFile})
	}
	for _, list := range composeFileList.FindAllStringSubmatch(string(content), -1) {
		for name := range strings.SplitSeq(strings.TrimSpace(list[1]), ":") {
			found = append(found, mention{name, ComposeFile})
		}
	}
	return found
}

// A use is a node under a key. Aliases can lead to one many times.
type use struct {
	node *yaml.Node
	hold Hold
}

// inCompose adds to found. It goes by keys alone, so it needs neither the project's variables nor its other files.
func inCompose(found []mention, node *yaml.Node, hold Hold, seen map[use]bool) []mention {
	if seen[use{node, hold}] {
		return found
	}
	seen[use{node, hold}] = true
	switch {
	case node.Kind == yaml.AliasNode:
		return inCompose(found, node.Alias, hold, seen)
	case node.Kind == yaml.ScalarNode && hold != "":
		return append(found, mention{node.Value, hold})
	}
	for i, child := range node.Content {
		inherited := hold
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			switch node.Content[i-1].Value {
			case "env_file":
				inherited = EnvFile
			case "include", "extends":
				if inherited = ComposeFile; child.Kind == yaml.ScalarNode { // A service's name.
					continue
				}
			case "path", "file", "<<":
			default:
				inherited = ""
			}
		}
		found = inCompose(found, child, inherited, seen)
	}
	return found
}
