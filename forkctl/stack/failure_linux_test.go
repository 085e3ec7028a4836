package stack

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProblemOf(t *testing.T) {
	now := time.Now()
	ago := func(d time.Duration) string { return now.Add(-d).Format(time.RFC3339Nano) }
	for name, test := range map[string]struct {
		state    container.State
		restarts int
		want     string
	}{
		"running":       {container.State{Running: true, StartedAt: ago(time.Second)}, 0, ""},
		"done":          {container.State{}, 0, ""},
		"stopped":       {container.State{ExitCode: 143}, 0, ""},
		"killed":        {container.State{ExitCode: 137}, 0, ""},
		"out of memory": {container.State{ExitCode: 137, OOMKilled: true}, 0, "exited with code 137"},
		"between tries": {container.State{Running: true, Restarting: true, ExitCode: 2}, 3, "keeps restarting, last after exit code 2"},
		"in a try":      {container.State{Running: true, StartedAt: ago(time.Second)}, 3, "keeps restarting"},
		"recovered":     {container.State{Running: true, StartedAt: ago(time.Hour)}, 3, ""},
		"unhealthy":     {container.State{Running: true, Health: &container.Health{Status: container.Unhealthy}}, 0, "is unhealthy"},
	} {
		assert.Equal(t, test.want, problemOf(container.InspectResponse{State: &test.state, RestartCount: test.restarts}, now), name)
	}
}

func TestLastLines(t *testing.T) {
	assert.Equal(t, []string{"b", "red<U+001B>[2J<FF>", strings.Repeat("x", maxLineLength) + "…"},
		LastLines("a\nb\r\n\n\x1b[31mred\x1b[2J\xff\n"+strings.Repeat("x", 1000)+"\n", 3))
}

func TestFramesTrustNoLength(t *testing.T) {
	f := frames{stream: strings.NewReader("\x02\x00\x00\x00\x00\x00\x00\x03err" + "\x01\x00\x00\x00\x00\x00\x00\x00" + "\x01\x00\x00\x00\xff\xff\xff\xffout")}
	out, err := io.ReadAll(&f)
	require.NoError(t, err)
	assert.Equal(t, "out", string(out))
	assert.Equal(t, "err", string(f.stderr))
}
