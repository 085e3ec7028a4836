package inside

import (
	"fmt"
	"os"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// keepOOMScore stops a container from lowering its OOM score below its cell's. Docker asks for 0 by default. That would
// stop a fork from being killed first, or fail where the kernel forbids it.
func keepOOMScore(process *specs.Process) error {
	text, err := os.ReadFile("/proc/1/oom_score_adj")
	if err != nil {
		return err
	}
	var cell int
	if _, err := fmt.Sscan(string(text), &cell); err != nil {
		return err
	}
	if process != nil && process.OOMScoreAdj != nil && *process.OOMScoreAdj < cell {
		process.OOMScoreAdj = &cell
	}
	return nil
}
