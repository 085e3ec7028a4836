package envfile

import (
	"maps"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"
)

func noProject(map[string]string) ([]byte, error) { return nil, nil }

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
		plan, err := file.Plan(file.Credentials(), noProject)
		if err != nil || string(plan.Content) != c.after || !maps.Equal(plan.Values, map[string]string{"DB_PASSWORD": c.value}) {
			t.Errorf("%s: %q, %q, %v", name, plan.Content, plan.Values, err)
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
		"DB.PASSWORD=canary\n":                          "only letters",
		"DB_PASSWORD='canary' B=1\n":                    "a line of its own",
		"DB_PASSWORD=a\nB=$DB_PASSWORD\nDB_PASSWORD=bc": "each variable once",
	} {
		file, err := Parse([]byte(content))
		var plan Plan
		if err == nil {
			plan, err = file.Plan(file.Credentials(), noProject)
		}
		said := strings.Join(plan.Reasons(Name), "")
		if err != nil {
			said = err.Error()
		}
		if !strings.Contains(said, want) || strings.Contains(said, "canary") {
			t.Errorf("%q: %q", content, said)
		}
	}
}

func TestAVariableThatComposeUsesElsewhereStays(t *testing.T) {
	file, _ := Parse([]byte("A_TOKEN=first\nB_TOKEN=second\nC_TOKEN=third\n"))
	plan, err := file.Plan(file.Credentials(), func(with map[string]string) ([]byte, error) {
		return []byte("x-shared: " + with["A_TOKEN"] + "\nservices: {web: {environment: {A: " + with["A_TOKEN"] + "}, labels: [run, " + with["B_TOKEN"] + "]}}\n" +
			"secrets: {c: {environment: C_TOKEN}}"), nil
	})
	if err != nil || string(plan.Content) != "A_TOKEN=BULKHEAD_SECRET_A_TOKEN.ref\nB_TOKEN=second\nC_TOKEN=third\n" ||
		!strings.Contains(plan.Kept["B_TOKEN"], "services.web.labels") || !strings.Contains(plan.Kept["C_TOKEN"], "secrets.c.environment") {
		t.Errorf("%q, %q, %v", plan.Content, plan.Kept, err)
	}
}
