package ownership

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLookupReadsBackEachName(t *testing.T) {
	for name, want := range map[string]Principal{
		"root": "user:0", "user:root": "user:0", "group:root": "group:0", "59001": "user:59001", "0059001": "user:59001",
		"group:59001": "group:59001", "bulkhead": Members, "group:bulkhead": Members, "tty": "group:5",
	} {
		got, err := Lookup(name)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
		again, err := Lookup(got.Name())
		require.NoError(t, err, name)
		require.Equal(t, want, again, name)
	}
	for _, name := range []string{"", "no-such-name", "user:tty", "-1", "4294967296", "members"} {
		_, err := Lookup(name)
		require.ErrorIs(t, err, ErrUnknown, name)
	}
}

func TestExcessComesFromWhoeverHasMost(t *testing.T) {
	items, owner := []string{"a1", "b1", "b2", "b3", "a2"}, func(item string) uint32 { return uint32(item[0]) }
	require.Empty(t, Excess(items, 5, owner))
	require.Equal(t, []string{"b1", "a1", "b2"}, Excess(items, 2, owner))
}
