package transcript

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadSaysWhatIsMissing(t *testing.T) {
	file := File{filepath.Join(t.TempDir(), "guid"), []byte("key")}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	expect := func(file File, want string, wantComplete bool) {
		t.Helper()
		commands, complete, err := file.Read()
		must(err)
		var lines []string
		for _, c := range commands {
			lines = append(lines, c.Line)
		}
		if got := strings.Join(lines, ","); got != want || complete != wantComplete {
			t.Fatalf("got %q, complete %v; want %q, %v", got, complete, want, wantComplete)
		}
	}
	expect(file, "", true)
	must(file.Append(Command{Line: "one"}))
	must(file.Append(Command{Line: "two"}))
	expect(file, "one,two", true)
	expect(File{file.Path, []byte("other key")}, "", false)

	info, err := os.Stat(file.Path)
	must(err)
	must(os.Truncate(file.Path, info.Size()-5))
	must(file.Append(Command{Line: "three"}))
	expect(file, "one,three", false)

	must(os.WriteFile(file.Path, []byte(strings.Repeat("\n", maxSize)), 0o600))
	must(file.Append(Command{Line: "four"}))
	expect(file, "", false)
}
