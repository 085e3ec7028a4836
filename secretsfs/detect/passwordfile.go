package detect

import (
	"bytes"
	"path"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/internal/text"
)

const maxPasswordFile = 1024

var (
	passwordExtensions = wordSet(`.txt .secret .key .token .pass .password .pw .pwd`)
	secretFolders      = wordSet(`secrets .secrets secret credentials`)

	// passwordLists are the files that have a password in a fixed field of each line.
	passwordLists = map[string]lazy.Pattern{
		".pgpass":      pgpass,
		"pgpass":       pgpass,
		"pgpass.conf":  pgpass,
		"userlist.txt": lazy.Regexp(`(?m)^\x{FEFF}?"[^"\n]*"[ \t]+"([^"\n]+)"`), // PgBouncer
		".netrc":       netrc,
		"_netrc":       netrc,
	}
	pgpass = lazy.Regexp(`(?m)^(?:(?:[^:\\\n]|\\.)*:){4}([^\r\n]+)`)
	netrc  = lazy.Regexp(`\bpassword\s+"?([^\s"]+)`)
)

// passwordFile reads the files whose name says where the passwords in them are.
func (s *scanner) passwordFile(file string) {
	if s.place.role == thirdParty {
		return
	}
	name := path.Base(file)
	if list, known := passwordLists[name]; known {
		for _, found := range list().FindAllSubmatchIndex(s.text, -1) {
			s.named(inFile, "PASSWORD", wordy, span{found[2], found[3], '\''})
		}
		return
	}
	if len(s.text) > maxPasswordFile {
		return
	}
	value := bytes.TrimSpace(text.TrimBOM(s.text))
	if bytes.ContainsAny(value, " \t\r\n") || bytes.Count(value, []byte(":")) > 1 || assignmentStart().Match(value) {
		return
	}
	start := bytes.Index(s.text, value)
	s.named(inFile, name, s.fileNeeds(file), span{start, start + len(value), '\''})
}

var assignmentStart = lazy.Regexp(`^[A-Za-z_][\w.]*=[^=]`)

// fileNeeds returns the grade that makes a file's whole content a credential.
func (s *scanner) fileNeeds(file string) grade {
	name := path.Base(file)
	extension := path.Ext(name)
	if extension != "" && extension != name && !passwordExtensions[extension] && name != ".erlang.cookie" {
		return unreachable
	}
	kind := kindOf(strings.ToUpper(strings.ReplaceAll(strings.TrimSuffix(name, ".txt"), "-", "_")))
	if name == ".erlang.cookie" {
		kind = likely
	} else if kind == unrelated && secretFolders[path.Base(path.Dir(file))] && !attributes[lastWord(name)] {
		kind = possible
	}
	return place{role: roleOfFile(s.place.role)}.needs(kind, true)
}

func roleOfFile(r role) role {
	if r == ordinary {
		return configuration
	}
	return r
}

func lastWord(name string) string {
	words := wordsOf(strings.TrimSuffix(name, ".txt"))
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}
