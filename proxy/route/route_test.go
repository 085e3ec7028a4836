package route_test

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"bulkhead/proxy/route"
)

// FuzzMatch checks that a path is rebuilt as it came, and that the daemon, whose router lets a name
// hold any slashes, has no other route with a name for it.
func FuzzMatch(f *testing.F) {
	daemons := map[*route.Route]*regexp.Regexp{}
	for _, r := range route.Table {
		daemons[r] = regexp.MustCompile("(?s)^" + strings.Replace(r.Pattern, "{}", ".+", 1) + "$")
		for _, name := range []string{"a", "json", "a/json", "a/attach"} {
			f.Add(r.Method, r.Path(name))
		}
	}
	f.Fuzz(func(t *testing.T, method, given string) {
		r, name := route.Match(method, given)
		if r == nil || path.Clean(given) != given || !path.IsAbs(given) {
			return
		}
		if r.Method != method || r.Path(name) != given || r.Named() == (name == "") {
			t.Fatalf("%s %q matched %s with the name %q", method, given, r.Operation, name)
		}
		for other, pattern := range daemons {
			// The daemon tries a fixed path first, and /volumes/{} and the like last.
			if other != r && other.Method == method && r.Named() && !strings.HasSuffix(other.Pattern, "{}") && pattern.MatchString(given) {
				t.Fatalf("%s %q matched %s, and the daemon could take it for %s", method, given, r.Operation, other.Operation)
			}
		}
	})
}
