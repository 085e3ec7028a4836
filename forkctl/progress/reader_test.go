package progress

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReaderReportsNowAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []string
		r := Reader(strings.NewReader(strings.Repeat("x", 5000)), "copy", func(step string) { reports = append(reports, step) })
		for range 5 {
			_, err := io.CopyN(io.Discard, r, 1000)
			require.NoError(t, err)
			time.Sleep(reportEvery / 2)
		}
		assert.Equal(t, []string{"copy", "copy: 3kB so far", "copy: 5kB so far"}, reports)
	})
}
