package envfile

import (
	"maps"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"bulkhead/internal/reference"
)

// liftAll lifts each credential under its own name, and returns why any cannot be.
func liftAll(file *File) (content []byte, values map[string]string, obstacles string, err error) {
	keys, values := map[string]string{}, map[string]string{}
	for _, name := range file.Credentials() {
		if obstacle := file.Obstacle(name); obstacle != "" {
			obstacles += obstacle
		} else {
			keys[name] = reference.KeyOfPath(name)
			values[keys[name]] = file.Values[name]
		}
	}
	content, _, err = file.Lift(keys)
	return content, values, obstacles, err
}

func TestLift(t *testing.T) {
	const ref = "BULKHEAD_SECRET_DB_PASSWORD.ref"
	for name, c := range map[string]struct{ before, after, value string }{
		"plain":         {"# c\nPORT=80\nDB_PASSWORD=s3cret", "# c\nPORT=80\nDB_PASSWORD=" + ref, "s3cret"},
		"BOM and CRLF":  {"\uFEFFDB_PASSWORD=s3cret\r\nA=1\r\n", "\uFEFFDB_PASSWORD=" + ref + "\r\nA=1\r\n", "s3cret"},
		"export":        {"export DB_PASSWORD = s3#cret # note\n", "export DB_PASSWORD = " + ref + " # note\n", "s3#cret"},
		"single quotes": {"DB_PASSWORD='pa$word # é' # note\n", "DB_PASSWORD=" + ref + " # note\n", "pa$word # é"},
		"two lines":     {"DB_PASSWORD=\"a\\\"\nB=b\\n\"\nC=c\n", "DB_PASSWORD=" + ref + "\nC=c\n", "a\"\nB=b\n"},
		"set twice":     {"DB_PASSWORD=old-one\nDB_PASSWORD: s3cret\n", "DB_PASSWORD=" + ref + "\nDB_PASSWORD: " + ref + "\n", "s3cret"},
		"in a URL":      {"DB_PASSWORD=s3cret\nURL=pg://u:${DB_PASSWORD}@db\n", "DB_PASSWORD=" + ref + "\nURL=pg://u:${DB_PASSWORD}@db\n", "s3cret"},
		"from another":  {"A=s3\nDB_PASSWORD=${A}cret\n", "A=s3\nDB_PASSWORD=" + ref + "\n", "s3cret"},
	} {
		file, err := Parse([]byte(c.before))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if composes, _ := dotenv.Parse(strings.NewReader(c.before)); !maps.Equal(file.Values, composes) {
			t.Errorf("%s: read %q, and compose reads %q", name, file.Values, composes)
		}
		content, values, _, err := liftAll(file)
		if err != nil || string(content) != c.after || !maps.Equal(values, map[string]string{"DB_PASSWORD": c.value}) {
			t.Errorf("%s: %q, %q, %v", name, content, values, err)
		}
	}
}

func TestWhatCannotBeLiftedIsNotQuoted(t *testing.T) {
	for content, want := range map[string]string{
		"A=1\nDB_PASSWORD=\"canary\nB=2\n":              "line 2 has an unterminated",
		"\xff\xfeA\x00=\x00":                            "UTF-16",
		"A=1\rDB_PASSWORD=canary\r":                     "CR alone",
		"canary!\n":                                     "line 1 is not of the form",
		"DB_PASSWORD=pa$canary\n":                       "single quotes",
		"DB_PASSWORD='canary' B=1\n":                    "a line of its own",
		"DB_PASSWORD=a\nB=$DB_PASSWORD\nDB_PASSWORD=bc": "each variable once",
	} {
		file, err := Parse([]byte(content))
		said := ""
		if err == nil {
			_, _, said, err = liftAll(file)
		}
		if err != nil {
			said = err.Error()
		}
		if !strings.Contains(said, want) || strings.Contains(said, "canary") {
			t.Errorf("%q: %q", content, said)
		}
	}
}

func TestRaw(t *testing.T) {
	file, err := ParseRaw([]byte("\uFEFF# c\r\n  A_TOKEN= 'pa$word' # x=y \r\nINHERITED\nB_TOKEN=\"open\nC=\"\nD_TOKEN=last"))
	if err != nil {
		t.Fatal(err)
	}
	content, values, _, err := liftAll(file)
	want := "\uFEFF# c\r\n  A_TOKEN=BULKHEAD_SECRET_A_TOKEN.ref\r\nINHERITED\nB_TOKEN=BULKHEAD_SECRET_B_TOKEN.ref\nC=\"\nD_TOKEN=BULKHEAD_SECRET_D_TOKEN.ref"
	if err != nil || string(content) != want || !maps.Equal(values, map[string]string{"A_TOKEN": " 'pa$word' # x=y ", "B_TOKEN": `"open`, "D_TOKEN": "last"}) {
		t.Errorf("%q, %q, %v", content, values, err)
	}
	if _, err := ParseRaw([]byte("A=1\nexport B=canary\n")); err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "canary") {
		t.Errorf("a name with a space: %v", err)
	}
}
