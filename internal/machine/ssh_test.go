package machine

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"bulkhead/internal/api"
)

func FuzzTheGreetingIsFoundAfterAnyLogin(f *testing.F) {
	const buffer = 4096
	for _, noise := range []string{"", "Welcome\r\n", "no line end", `{"bulk`, strings.Repeat("x", buffer-5)} {
		f.Add(noise, uint16(1))
		f.Add(noise, uint16(2*buffer))
	}
	f.Fuzz(func(t *testing.T, noise string, length uint16) {
		want := api.Greeting{Release: strings.Repeat("1", int(length)), Version: api.Version}
		line, _ := json.Marshal(want)
		reader := bufio.NewReaderSize(strings.NewReader(strings.ReplaceAll(noise, `{"bulkhead":`, " ")+string(line)+"\nframes"), buffer)
		var got api.Greeting
		found := readGreeting(reader, &got)
		if rest, _ := io.ReadAll(reader); len(noise) < maxNoise/2 && (!found || got.Release != want.Release || string(rest) != "frames") {
			t.Fatalf("found is %t, and %.50q follows", found, rest)
		}
	})
}
