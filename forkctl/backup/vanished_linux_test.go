package backup

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyVanishedFilesOfGrantsAreExcused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, MakeEmpty(filepath.Join(dir, grantsDir, "0", "there"), false))
	for _, test := range []struct {
		item, cause string
		excused     bool
	}{
		{"bulkhead-grants/0/gone", `{}`, true},
		{dir + "/bulkhead-grants/0/there", `{"Op":"lstat","Path":"there","Err":2}`, true},
		{"bulkhead-grants/0/there", `{"message":"open there: no such file or directory"}`, true},
		{"bulkhead-grants/0/there", `{"Op":"read","Path":"there","Err":5}`, false},
		{"bulkhead-grants/0/there", `{}`, false},
		{"repo/gone", `{"Op":"lstat","Path":"gone","Err":2}`, false},
	} {
		unread := &readErrors{dir: dir, began: time.Now().Add(time.Hour)}
		fmt.Fprintf(unread, `{"message_type":"error","error":%s,`, test.cause)
		fmt.Fprintf(unread, `"during":"archival","item":%q}`+"\nWarning: at least one source file could not be read\n", test.item)
		require.Equal(t, test.excused, unread.onlyVanished(), "%+v", test)
	}
}
