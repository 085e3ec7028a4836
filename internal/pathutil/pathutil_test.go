package pathutil

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWithin(t *testing.T) {
	for _, dir := range []string{"/", "/srv", "/srv/", "/srv/shop"} {
		require.True(t, Within("/srv/shop", dir), dir)
	}
	for _, dir := range []string{"/sr", "/srv/sho", "/srv/shop/data", "srv"} {
		require.False(t, Within("/srv/shop", dir), dir)
	}
}
