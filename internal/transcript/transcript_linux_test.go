package transcript

import (
	"bytes"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestReadSaysWhatIsMissing(t *testing.T) {
	file := at(t, filepath.Join(t.TempDir(), "guid"), "key")
	expect := func(file File, want string, wantComplete bool) {
		t.Helper()
		commands, complete, err := file.Read()
		require.NoError(t, err)
		var lines []string
		for _, c := range commands {
			lines = append(lines, c.Line)
		}
		if got := strings.Join(lines, ","); got != want || complete != wantComplete {
			t.Fatalf("got %q, complete %v; want %q, %v", got, complete, want, wantComplete)
		}
	}
	expect(file, "", true)
	require.NoError(t, file.Append(Command{Line: "one"}))
	require.NoError(t, file.Append(Command{Line: "two"}))
	expect(file, "one,two", true)
	expect(at(t, file.Path, "other key"), "", false)

	info, err := os.Stat(file.Path)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(file.Path, info.Size()-5))
	require.NoError(t, file.Append(Command{Line: "three"}))
	expect(file, "one,three", false)

	require.NoError(t, os.WriteFile(file.Path, []byte(strings.Repeat("\n", maxSize)), 0o600))
	require.NoError(t, file.Append(Command{Line: "four"}))
	expect(file, "", false)
}

func TestANewerLineIsRefused(t *testing.T) {
	file := at(t, filepath.Join(t.TempDir(), "guid"), "key")
	sealer, err := file.cipher()
	if err != nil {
		t.Fatal(err)
	}
	for plain, refused := range map[string]bool{`{"version":1,"line":"ls"}`: false, `{"version":2,"line":["ls"]}`: true} {
		if err := os.WriteFile(file.Path, base64.StdEncoding.AppendEncode(nil, sealer.Seal(nil, nil, []byte(plain), nil)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := file.Read(); (err != nil) != refused || refused && !strings.Contains(err.Error(), "has version 2") {
			t.Errorf("%s: got %v", plain, err)
		}
	}
}

// Whatever a command holds, it is one record. Whatever damage comes before it, it stays, and none is invented.
func FuzzTranscript(f *testing.F) {
	f.Add("a\nb\x00", []byte("AAAA\n"))
	f.Add(strings.Repeat("é", maxCommand), []byte{})
	path := filepath.Join(f.TempDir(), "guid")
	f.Fuzz(func(t *testing.T, line string, damage []byte) {
		file := at(t, path, "key")
		err := errors.Join(os.WriteFile(path, damage, 0o600), file.Append(Command{Line: line}), file.Append(Command{Line: "last"}))
		commands, complete, readErr := file.Read()
		if err := errors.Join(err, readErr); err != nil || len(commands) != 2 || commands[1].Line != "last" {
			t.Fatalf("got %v, %v", commands, err)
		}
		start := strings.ToValidUTF8(line[:min(len(line), maxCommand)], "")
		if utf8.ValidString(line) && !strings.HasPrefix(commands[0].Line, start) || complete != (len(bytes.Fields(damage)) == 0) {
			t.Errorf("got %q, complete %v", commands[0].Line, complete)
		}
	})
}

func at(t *testing.T, path, imageKey string) File {
	file, err := At(path, []byte(imageKey))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAGrandKeepsItsNewestCommands(t *testing.T) {
	file, err := At(filepath.Join(t.TempDir(), "guid"), nil)
	require.NoError(t, err)
	file.KeepsNewest = true
	require.NoError(t, file.MarkGap())
	_, complete, err := file.Read()
	require.NoError(t, err)
	require.False(t, complete)

	require.NoError(t, os.WriteFile(file.Path, bytes.Repeat([]byte("\n"), maxSize-1), 0o600))
	for _, line := range []string{"fills it", "newest"} {
		require.NoError(t, file.Append(Command{Line: line}))
	}
	commands, complete, err := file.Read()
	require.NoError(t, err)
	require.False(t, complete)
	require.Len(t, commands, 2)
}
