package hooks

import "regexp"

var inspectDefinition = regexp.MustCompile(`(?m)(^\x{feff}?|[;{][ \t]*)[ \t]*(function[ \t]+inspect(\s|\()|inspect[ \t]*\([ \t]*\))`)

// DefinesInspect reports whether a hook file seems to have an inspect hook.
// Asking bash would take a running copy of the repo.
func DefinesInspect(hookFile []byte) bool { return inspectDefinition.Match(hookFile) }
