package envfile

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"bulkhead/internal/reference"
)

// Compose reads the same from a lifted file, once its references are swapped, as from the original.
func FuzzLift(f *testing.F) {
	for _, seed := range []string{
		"\uFEFFexport A_TOKEN = s3#cret # note\r\nB=1\r\n", "A_TOKEN='a\nb' # c\nURL=pg://u:${A_TOKEN}@db\n", "A=s3\nB_KEY: \"${A}\\\"\n\"\nA\n# C_PW=1",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := Parse(content)
		if err != nil {
			return
		}
		if !bytes.Equal(file.rewrite(nil), content) {
			t.Fatalf("with nothing lifted it became %q", file.rewrite(nil))
		}
		lifted, values, _, err := liftAll(file)
		want, readErr := dotenv.Parse(bytes.NewReader(content))
		if err != nil || len(values) == 0 || readErr != nil {
			return
		}
		got, err := dotenv.Parse(bytes.NewReader(lifted))
		for name, value := range got {
			if _, isLifted := values[name]; isLifted && value != reference.To(name) {
				t.Errorf("%s is still %q", name, value)
			}
			got[name] = reference.Resolve(value, values)
		}
		if err != nil || !maps.EqualFunc(got, want, func(a, b string) bool { return a == reference.Resolve(b, values) }) {
			t.Errorf("%q reads as %q (%v), want %q", lifted, got, err, want)
		}
	})
}

// Each of these would keep the daemon busy for minutes.
func TestIntricateFilesAreRefused(t *testing.T) {
	for _, content := range []string{
		"A=" + strings.Repeat("${B:-x}", 100_000),
		`A="` + strings.Repeat(strings.Repeat("x", 500)+"\\\"\n", 1999),
	} {
		if _, err := Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), "within the time limit") {
			t.Errorf("%.20q…: %v", content, err)
		}
	}
	if _, err := Parse([]byte(`CERTS="` + strings.Repeat(strings.Repeat("x", 64)+"\n", 1999) + `"`)); err != nil {
		t.Error(err)
	}
}
