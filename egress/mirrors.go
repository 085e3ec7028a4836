package egress

import (
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/internal/text"
)

// systemFiles are where the system's package managers keep the addresses that they install from.
var systemFiles = []string{
	"etc/apt/sources.list", "etc/apt/sources.list.d/*.list", "etc/apt/sources.list.d/*.sources", "etc/apt/mirrors/*.list",
	"etc/yum.repos.d/*.repo", "etc/apk/repositories",
}

// Go's file has its defaults, and the host's changes to them. It is under /usr, so a sandbox has it too.
var (
	goFiles   = []string{"usr/local/go/go.env", "usr/lib/go*/go.env"}
	goSetting = lazy.Regexp(`(?m)^GO(?:PROXY|SUMDB)=(.*)`)
)

// installer is pip or npm, whose settings a sandbox lacks.
type installer struct {
	files []string
	// setting matches the lines of files that say where packages come from, and main the one that replaces the default.
	setting, main func() *regexp.Regexp
	// source is the installed program's own code, in which builtIn finds the hosts that it uses by default.
	source  []string
	builtIn func() *regexp.Regexp
}

var (
	pip = installer{
		files:   []string{"etc/xdg/pip/pip.conf", "etc/pip.conf"},
		setting: lazy.Regexp(`(?m)^((extra[-_])?index[-_]url|trusted[-_]host)[ \t]*[=:].*(\n[ \t]+\S.*)*`), main: lazy.Regexp(`(?m)^index`),
		source:  []string{"usr/lib/python3*/*-packages/pip/_internal/models/index.py", "usr/local/lib/python3*/*-packages/pip/_internal/models/index.py"},
		builtIn: lazy.Regexp(`(?m)^PyPI = PackageIndex\(\s*"(.+?)",\s*file_storage_domain="(.+?)"`),
	}
	npm = installer{
		files:   []string{"etc/npmrc", "usr/etc/npmrc", "usr/local/etc/npmrc"},
		setting: lazy.Regexp(`(?m)^(@[\w.-]+:)?registry[ \t]*=.*`), main: lazy.Regexp(`(?m)^registry`),
		source: []string{
			"usr/lib/node_modules/npm/" + npmDefinitions, "usr/local/lib/node_modules/npm/" + npmDefinitions,
			"usr/share/nodejs/@npmcli/config/lib/definitions/definitions.js", "usr/share/nodejs/npm/" + npmDefinitions, "usr/share/nodejs/npm/lib/utils/config/definitions.js",
		},
		builtIn: lazy.Regexp(`\('registry', \{\s*default: '(.+?)'`),
	}
)

const npmDefinitions = "node_modules/@npmcli/config/lib/definitions/definitions.js"

var (
	mirrorURL   = lazy.Regexp(`https?://[^\s,|"']+`)
	comment     = lazy.Regexp(`(?m)(^|[ \t])[#;].*$|\r`)
	settingName = lazy.Regexp(`^(@[\w.-]+:)?[\w-]+`)
	urlLogin    = lazy.Regexp(`://[^\s/]*@`)
)

// Mirrors are where a host's package managers install from.
type Mirrors struct {
	// Hosts are the set @packages. Addresses are left out: only an operator's own rule opens one.
	Hosts []Rule
	// Pip and NPM are the lines of their settings that name the mirrors, without logins.
	Pip, NPM string
}

// FindMirrors reads the system under root. Where that names no mirror for pip, npm or Go, the program's own default counts.
func FindMirrors(root string) (m Mirrors) {
	m.add(mirrorURL().FindAllString(readSettings(root, systemFiles), -1)...)
	m.Pip, m.NPM = m.addInstaller(root, pip), m.addInstaller(root, npm)
	for _, found := range goSetting().FindAllStringSubmatch(readSettings(root, goFiles), -1) {
		for _, place := range strings.FieldsFunc(found[1], func(r rune) bool { return strings.ContainsRune(",| ", r) }) {
			if place, _, _ = strings.Cut(place, "+"); strings.Contains(place, ".") { // A checksum database may come with its key.
				m.add(place)
			}
		}
	}
	return m
}

func (m *Mirrors) addInstaller(root string, i installer) (lines string) {
	byName := map[string]string{} // A later file wins, and pip refuses a name that is given twice.
	for _, line := range i.setting().FindAllString(readSettings(root, i.files), -1) {
		byName[strings.ReplaceAll(settingName().FindString(line), "_", "-")] = line
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		lines += withoutLogins(byName[name]) + "\n"
	}
	m.add(mirrorURL().FindAllString(lines, -1)...)
	if found := i.builtIn().FindStringSubmatch(readAll(root, i.source)); found != nil && !i.main().MatchString(lines) {
		m.add(found[1:]...)
	}
	return lines
}

func withoutLogins(line string) string {
	return mirrorURL().ReplaceAllStringFunc(urlLogin().ReplaceAllString(line, "://"), func(address string) string {
		address, _, _ = strings.Cut(address, "?")
		return address
	})
}

// add takes URLs and names of hosts.
func (m *Mirrors) add(places ...string) {
	for _, place := range places {
		if address, err := url.Parse(place); err == nil && address.Host != "" {
			place = address.Host
		}
		rule, err := ParseRule(place)
		if _, isAddress := rule.Address(); err == nil && !isAddress && !slices.Contains(m.Hosts, rule) {
			m.Hosts = append(m.Hosts, rule)
		}
	}
}

func readSettings(root string, patterns []string) string {
	return comment().ReplaceAllString(readAll(root, patterns), "")
}

func readAll(root string, patterns []string) string {
	var all strings.Builder
	for _, pattern := range patterns {
		files, _ := filepath.Glob(filepath.Join(root, pattern)) // The patterns are well formed.
		for _, file := range files {
			content, _ := os.ReadFile(file) // One that cannot be read opens nothing.
			all.Write(text.Decode(content))
			all.WriteByte('\n')
		}
	}
	return all.String()
}
