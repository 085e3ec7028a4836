package preview

import (
	"slices"
	"strings"
)

// A browser also sends the cookies that production has set for a parent domain, and does not say
// which they are. So each cookie that the fork sets gets a marker: a second cookie with its hash.
// Only marked cookies go back to the fork, which cannot mark a value that it does not know.
const markerPrefix = tokenName + "-"

// markCookie returns the Set-Cookie lines for one of the fork's, which can hold only for its own host.
func markCookie(line string) []string {
	parts := strings.Split(line, ";")
	name, pair := splitPair(parts[0])
	if name == "" || strings.HasPrefix(name, tokenName) {
		return nil
	}
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, _ := splitPair(attribute)
		return strings.EqualFold(name, "domain")
	})
	marker := markerPrefix + digest(name)[:12] + "=" + digest(pair)
	return []string{strings.Join(append([]string{pair}, attributes...), ";"), strings.Join(append([]string{marker, " HttpOnly"}, attributes...), ";")}
}

// ownCookies returns the Cookie header for the fork.
func ownCookies(lines []string) string {
	var pairs []string
	marked := map[string]bool{}
	for cookie := range strings.SplitSeq(strings.Join(lines, ";"), ";") {
		if name, pair := splitPair(cookie); strings.HasPrefix(name, markerPrefix) {
			marked[pair[len(name)+1:]] = true
		} else if name != tokenName {
			pairs = append(pairs, pair)
		}
	}
	return strings.Join(slices.DeleteFunc(pairs, func(pair string) bool { return !marked[digest(pair)] }), "; ")
}

// splitPair trims as browsers do. net/http would drop the many real cookies that break the grammar.
func splitPair(text string) (name, pair string) {
	name, value, _ := strings.Cut(text, "=")
	name = strings.TrimSpace(name)
	return name, name + "=" + strings.TrimSpace(value)
}
