package detect

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"
)

// A program takes a password in a way that no flag's name gives away.
type program struct {
	// attached has the password in the same word, and separate are followed by it.
	attached string
	separate []string
	// logins are followed by user:password.
	logins []string
	// verbs are followed by a user and then the password.
	verbs []string
	// subcommand must come first, if it is set.
	subcommand string
}

var (
	mysqlClient = program{attached: "-p"}
	redisClient = program{separate: []string{"-a"}}
	dashP       = program{separate: []string{"-p"}}
	dashCapital = program{separate: []string{"-P"}}
	dashW       = program{separate: []string{"-w"}}

	programs = map[string]program{
		"mysql": mysqlClient, "mysqladmin": mysqlClient, "mysqldump": mysqlClient, "mysqlcheck": mysqlClient, "mysqlimport": mysqlClient,
		"mariadb": mysqlClient, "mariadb-admin": mysqlClient, "mariadb-dump": mysqlClient, "mariadb-check": mysqlClient,
		"redis-cli": redisClient, "valkey-cli": redisClient, "keydb-cli": redisClient,
		"mongo": dashP, "mongosh": dashP, "mongodump": dashP, "mongorestore": dashP, "mongoexport": dashP, "mongoimport": dashP,
		"sqlcmd": dashCapital, "mosquitto_pub": dashCapital, "mosquitto_sub": dashCapital, //nolint:misspell // The broker is spelled so.
		"ldapsearch": dashW, "ldapadd": dashW, "ldapmodify": dashW,
		"sshpass":     {attached: "-p", separate: []string{"-p"}},
		"docker":      {subcommand: "login", separate: []string{"-p"}},
		"curl":        {logins: []string{"-u", "--user"}},
		"rabbitmqctl": {verbs: []string{"add_user", "change_password"}},
	}
)

// programKeywords leaves out the names that start with another.
func programKeywords() []string {
	names := slices.Sorted(maps.Keys(programs))
	var short []string
	for _, name := range names {
		if len(short) == 0 || !strings.HasPrefix(name, short[len(short)-1]) {
			short = append(short, name)
		}
	}
	return short
}

// command reads the command line that starts with the program at at.
func (s *scanner) command(at int) {
	if at < s.commandsFrom || s.place.role == thirdParty || nameBytes[s.byteAt(at-1)] {
		return
	}
	end := s.skip(at, nameBytes)
	s.commandsFrom = end
	if _, known := programs[string(s.text[at:end])]; known && oneOf(s.byteAt(end), " \t\r\n\"',") {
		words := s.words(at, len(s.text))
		s.commandsFrom = words[len(words)-1].end
		s.programArguments(words)
		for _, word := range words {
			if word.quote != 0 && bytes.IndexByte(s.text[word.start:word.end], ' ') > 0 { // It may be a script: sh -c '…'.
				s.programArguments(s.words(word.start, word.end))
			}
		}
	}
}

var wordEnds = setOf(" \t\r\n\"'`;|&<>)]},")

// words splits a command up to its end or the limit. It may be a line of shell, a JSON array or a YAML list,
// and at may be within quotes.
func (s *scanner) words(at, limit int) (words []span) {
	for at < limit {
		c := s.text[at]
		last := s.byteAt(at - 1)
		switch {
		case blanks[c] || c == ',' || c == '\r':
			at++
		case c == '\\' && lineEnds[s.byteAt(at+1)]:
			at = s.skip(at+1, lineEnds)
		case c == '\n':
			next := s.skip(at+1, blanks)
			switch {
			case s.has(next, "- ") && s.place.syntax == settings:
				at = next + 2
			case last == ',' || s.byteAt(next) == '-' && s.place.syntax == settings:
				at = next
			default:
				return words
			}
		case quotes[c] && len(words) > 0 && words[len(words)-1].end == at && last != '=' && !s.has(at-3, " -p"):
			at++ // It closes the quotes that the command started in.
		case quotes[c]:
			word, ok := s.quoted(at)
			if !ok {
				return words
			}
			words, at = append(words, word), word.end+1
		case wordEnds[c]:
			return words
		default:
			end := s.until(at, wordEnds)
			words, at = append(words, span{start: at, end: end}), end
		}
	}
	return words
}

// flagValue reads the word after a flag.
func (s *scanner) flagValue(flag span) (span, grade, bool) {
	words := s.words(flag.start, min(len(s.text), flag.end+maxNameLength/2))
	if len(words) < 2 || s.byteAt(words[1].start) == '-' {
		return span{}, 0, false
	}
	return words[1], leastFor(takesValue(s.at(flag))), !isSwitch(s.at(flag))
}

// takesValue is true of the flags whose next word is certainly theirs. Others, such as psql's --password, may take none.
func takesValue(flag string) bool { return flag != "--password" && strings.HasPrefix(flag, "--") }

func isSwitch(flag string) bool {
	words := wordsOf(flag)
	return len(words) == 0 || switchWords[words[0]]
}

var switchWords = wordSet(`no skip ask prompt allow disable enable use with without show generate reset require`)

// arguments reads a command line that is split already, and so may have any byte in a value.
func (s *scanner) arguments(words []span) {
	s.programArguments(words)
	for i, word := range words {
		name, _, joined := strings.Cut(s.at(word), "=")
		switch {
		case len(name) > maxNameLength || s.skip(word.start, nameBytes) < word.start+len(name):
		case joined:
			s.named(ByName, name, s.place.needsFor(strings.TrimPrefix(name, "-D")), span{word.start + len(name) + 1, word.end, '\''})
		case strings.HasPrefix(name, "-") && !isSwitch(name) && i+1 < len(words) && s.byteAt(words[i+1].start) != '-':
			s.named(ByName, name, s.place.needsFor(name), words[i+1])
		}
	}
}

// programArguments follows the last program named, so that it sees through "docker exec db mysql".
func (s *scanner) programArguments(words []span) {
	var current program
	var name string
	needs := s.place.needs(password, true)
	for i, word := range words {
		text := s.at(word)
		follows := func(flags []string, distance int) bool {
			return i >= distance && slices.Contains(flags, s.at(words[i-distance]))
		}
		switch next, isProgram := programs[path.Base(text)]; {
		case follows(current.separate, 1) || follows(current.verbs, 2),
			current.attached != "" && word.quote != 0 && i > 0 && words[i-1].end == word.start-1 && s.has(word.start-3, current.attached) && quotes[s.byteAt(word.start-1)]:
			if !strings.HasPrefix(text, "-") {
				s.named(inCommand, name, needs, word)
			}
			if name == "sshpass" { // What follows is another command, with a -p of its own.
				current = program{}
			}
		case follows(current.logins, 1):
			if user, _, ok := strings.Cut(text, ":"); ok {
				s.named(inCommand, name, needs, span{word.start + len(user) + 1, word.end, word.quote})
			}
		case isProgram:
			current, name = next, path.Base(text)
			if next.subcommand != "" && (i+1 == len(words) || s.at(words[i+1]) != next.subcommand) {
				current = program{}
			}
		case current.attached != "" && strings.HasPrefix(text, current.attached):
			s.named(inCommand, name, needs, span{word.start + len(current.attached), word.end, word.quote})
		}
	}
}
