package detect

import (
	"bytes"
	"maps"
	"testing"
)

// One pass finds what a search for each value does.
func FuzzValues(f *testing.F) {
	f.Add([]byte("sk_live_one"), []byte(" sk_live_two\n"), []byte("a\nsk_live_\nsk_live_two sk_live_one"))
	f.Fuzz(func(t *testing.T, a, b, content []byte) {
		if bytes.Contains(a, bytes.TrimSpace(b)) { // One hit then stands for both.
			return
		}
		stored := map[string][]byte{"A": a, "B": b}
		got, want := map[string]int{}, map[string]int{}
		for _, hit := range NewValues(stored).Add(nil, content) {
			got[hit.Name] = hit.Line
		}
		for key, value := range stored {
			if value = bytes.TrimSpace(value); len(value) >= minStored && bytes.Contains(content, value) {
				want[key] = LineAt(content, bytes.Index(content, value))
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
