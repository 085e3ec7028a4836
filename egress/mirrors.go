package egress

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// mirrorFiles are where a host's package managers keep the addresses that they install from.
var mirrorFiles = []string{
	"etc/apt/sources.list", "etc/apt/sources.list.d/*.list", "etc/apt/sources.list.d/*.sources", "etc/apt/mirrors/*.list",
	"etc/yum.repos.d/*.repo", "etc/apk/repositories", "etc/pip.conf", "etc/npmrc", "usr/etc/npmrc",
	"usr/local/go/go.env", "usr/lib/go/go.env",
}

var (
	mirrorURL = regexp.MustCompile(`https?://[^\s,|"']+`)
	comment   = regexp.MustCompile(`(?m)(^|\s)[#;].*$`)
)

// Mirrors returns the package mirrors of the system under root, for the set @packages.
// Addresses are left out: only an operator's own rule opens one.
func Mirrors(root string) (mirrors []Rule) {
	for _, pattern := range mirrorFiles {
		files, _ := filepath.Glob(filepath.Join(root, pattern)) // The patterns are well formed.
		for _, file := range files {
			content, _ := os.ReadFile(file) // One that cannot be read opens nothing.
			for _, text := range mirrorURL.FindAllString(comment.ReplaceAllString(string(content), ""), -1) {
				if rule, ok := mirrorRule(text); ok && !slices.Contains(mirrors, rule) {
					mirrors = append(mirrors, rule)
				}
			}
		}
	}
	return mirrors
}

func mirrorRule(text string) (Rule, bool) {
	address, err := url.Parse(text)
	if err != nil {
		return Rule{}, false
	}
	rule, err := ParseRule(address.Host)
	_, isAddress := rule.Address()
	return rule, err == nil && !isAddress
}
