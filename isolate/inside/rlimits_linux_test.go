package inside

import (
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestFitRlimits(t *testing.T) {
	cell := func(_ int, limit *unix.Rlimit) error {
		*limit = unix.Rlimit{Cur: 1, Max: 9}
		return nil
	}
	asked := specs.POSIXRlimit{Type: "RLIMIT_MEMLOCK", Soft: 5, Hard: 5}
	for name, c := range map[string]struct {
		capability string
		asked      []specs.POSIXRlimit
		want       []uint64 // memlock, nice and rtprio
	}{
		"neither":                     {"CAP_CHOWN", nil, []uint64{1, 1, 1}},
		"a ulimit":                    {"CAP_CHOWN", []specs.POSIXRlimit{asked}, []uint64{5, 1, 1}},
		"IPC_LOCK outweighs a ulimit": {"CAP_IPC_LOCK", []specs.POSIXRlimit{asked}, []uint64{9, 1, 1}},
		"SYS_NICE lifts only its own": {"CAP_SYS_NICE", nil, []uint64{1, 9, 9}},
	} {
		process := specs.Process{Capabilities: &specs.LinuxCapabilities{Bounding: []string{c.capability}}, Rlimits: c.asked}
		require.NoError(t, fitRlimits(&process, cell))
		var want []specs.POSIXRlimit
		for i, value := range c.want {
			want = append(want, specs.POSIXRlimit{Type: liftedLimits[i].name, Soft: value, Hard: value})
		}
		require.Equal(t, want, process.Rlimits, name)
	}
}
