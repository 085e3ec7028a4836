package anonymize

import (
	"encoding/json"
	"slices"
	"strings"

	"bulkhead/internal/lazy"
)

// maxGuessedPaths bounds the draft for JSON whose members' names are data.
const maxGuessedPaths = 50

var (
	wordBreak = lazy.Regexp(`([a-z0-9])([A-Z])|[\W_]+`)
	sensitive = lazy.Regexp(` (birth\w*|dob|born|gender|sex|ethnic\w*|religio\w*|diagnos\w*|token|secret) `)
	harmless  = lazy.Regexp(` (status|state|type|kind|role|country|currency|locale|language|lang|timezone|slug|sku|version|category|plan|unit|color|model) $`)
	// bookkeeping matches the tables in which frameworks record their migrations. An application may not start without them.
	bookkeeping = lazy.Regexp(`(?i)migrations?(_\w+|history)?$|schema_history$|alembic_version$|databasechangelog|ar_internal_metadata$|db_version$|django_content_type$|auth_permission$|spatial_ref_sys$`)
	emailValue  = lazy.Regexp(`^[^@\s]+@[^@\s]+\.\w+$`)
	phoneValue  = lazy.Regexp(`^\+\d[\d ().-]{6,}$`)
	plainMember = lazy.Regexp(`^[A-Za-z_][A-Za-z_-]*\d?$`)
)

// byName is in order of precedence, and matches the result of words.
var byName = []struct {
	kind    Kind
	pattern lazy.Pattern
}{
	{Email, lazy.Regexp(` e ?mails? `)},
	{Phone, lazy.Regexp(` (\w*phones?|mobile|tel|fax|msisdn) `)},
	{IP, lazy.Regexp(` (ip|ipv[46]|remote addr) `)},
	{Postcode, lazy.Regexp(` (zip(code)?|post ?code|postal) `)},
	{Date, lazy.Regexp(` (birth\w*|dob|born) `)},
	{"first_name", lazy.Regexp(` (first|given|fore|middle) ?name `)},
	{"last_name", lazy.Regexp(` (last|family|sur|maiden) ?name `)},
	{"username", lazy.Regexp(` (user ?name|login|nick ?name|handle) $`)},
	{"company", lazy.Regexp(` (company|employer)( name)? $`)},
	{"city", lazy.Regexp(` (city|town) $`)},
	{"address", lazy.Regexp(` (address|street)( line)? ?\d? $`)},
	{"name", lazy.Regexp(` (full)?name $`)},
	{Hash, lazy.Regexp(` (ssn|passport|iban|(tax|national|vat) id|(card|account|licen[cs]e) (number|no)|password|token|secret|api key) `)},
	{Redact, lazy.Regexp(` (lat|latitude|lng|lon|longitude|salary|income|gender|sex|ethnic\w*|religio\w*|diagnos\w*) `)},
}

// words spells firstName and FIRST_NAME as " first name ".
func words(name string) string {
	return " " + strings.ToLower(strings.TrimSpace(wordBreak().ReplaceAllString(name, "$1 $2"))) + " "
}

func kindByName(name string) Kind {
	spelt := words(name)
	if strings.HasSuffix(spelt, " id ") && !slices.Contains([]string{" tax id ", " national id ", " vat id ", " id "}, spelt) { // It refers to a row, as address_id does.
		return ""
	}
	for _, candidate := range byName {
		if candidate.pattern.MatchString(spelt) {
			return candidate.kind
		}
	}
	return ""
}

// guess proposes a rule that fits the column. Text that it knows nothing about is redacted.
func (k *Key) guess(table *Table, c *Column) Rule {
	if bookkeeping.MatchString(table.Names[0]) || !c.needsRule() {
		return Rule{Kind: Keep}
	}
	if paths := guessPaths(c); len(paths) > 0 {
		return Rule{Paths: paths}
	}
	for _, kind := range []Kind{guessKind(c), Redact, Hash} {
		if _, err := k.replacer(Rule{Kind: kind}, c.fitted()); err == nil {
			return Rule{Kind: kind}
		}
	}
	return Rule{Kind: Clear}
}

func guessKind(c *Column) Kind {
	switch named := kindByName(c.Name); {
	case named != "":
		return named
	case slices.ContainsFunc(c.Samples, emailValue.MatchString):
		return Email
	case slices.ContainsFunc(c.Samples, phoneValue.MatchString):
		return Phone
	case c.Class == Address:
		return IP
	case c.Class == Integer || c.Class == Decimal || c.Class == Day || c.Class == Boolean || c.Class == Text && harmless.MatchString(words(c.Name)):
		return Keep
	}
	return Redact
}

// guessPaths finds the members of a column whose samples are all JSON objects or arrays.
func guessPaths(c *Column) map[string]Kind {
	if c.Array || c.Class != JSON && c.Class != Text {
		return nil
	}
	leaves, uses := map[string]*Column{}, map[string]int{}
	var visit func(path, name string, value any)
	visit = func(path, name string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for member, inner := range value {
				if plainMember.MatchString(member) {
					visit(path+"."+member, member, inner)
				}
			}
		case []any:
			for _, element := range value {
				visit(path, name, element)
			}
		case nil:
		default:
			if leaves[path] == nil {
				leaves[path] = &Column{Name: name, Class: Decimal}
			}
			uses[path]++
			if text, isText := value.(string); isText {
				leaves[path].Class, leaves[path].Samples = Text, append(leaves[path].Samples, text)
			}
		}
	}
	for _, sample := range c.Samples {
		var document any
		if json.Unmarshal([]byte(sample), &document) != nil || c.Class == Text && !strings.ContainsAny(sample[:1], "{[") {
			return nil
		}
		visit("$", c.Name, document)
	}
	if len(leaves) > maxGuessedPaths {
		return nil
	}
	paths := map[string]Kind{}
	for path, leaf := range leaves {
		if uses[path] >= min(2, len(c.Samples)) { // A name that one row has may be somebody's.
			paths[strings.TrimPrefix(path, "$.")] = guessKind(leaf)
		}
	}
	return paths
}
