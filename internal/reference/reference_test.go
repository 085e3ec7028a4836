package reference

import (
	"slices"
	"strings"
	"testing"
)

// A reference is found whatever stands around it, nothing else is touched, and no value is searched in turn.
func FuzzExpand(f *testing.F) {
	f.Add("pg://u:", "DB_PASSWORD", "@db/"+To("A"))
	f.Add(Prefix, "_", Suffix+"\xff")
	f.Fuzz(func(t *testing.T, before, key, after string) {
		text := before + " " + To(key) + after
		keys := Keys(text)
		if ValidKey(key) && (!slices.Contains(keys, key) || !Names([]string{text}, key)) || In(text) != (len(keys) > 0) {
			t.Errorf("%q has the keys %q", text, keys)
		}
		if same := Expand(text, To); same != text {
			t.Errorf("%q became %q", text, same)
		}
		marker := To("ABSENT" + strings.Repeat("X", len(text)))
		if swapped := Expand(text, func(string) string { return marker }); strings.Count(swapped, marker) != len(keys) {
			t.Errorf("%q became %q", text, swapped)
		}
		if got, ok := FileKey(File(key)); ok != ValidKey(key) || ok && (got != key || strings.ContainsAny(key, "/.\n")) {
			t.Errorf("the file of %q is that of %q, %v", key, got, ok)
		}
	})
}
