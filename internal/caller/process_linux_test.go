package caller

import (
	"fmt"
	"testing"
)

// A process chooses its command, and must not choose its parent with it.
func FuzzACommandCannotForgeTheStatus(f *testing.F) {
	for _, command := range []string{"bash", "", "a) S 1 1 1", "(\n)", ") Z"} {
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		text := fmt.Sprintf("41 (%s) S 42 7 43 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 1 0 44 5000 200\n", command)
		if got, err := parseStatus([]byte(text)); err != nil || got != (status{pid: 41, parent: 42, session: 43, command: command, started: 44}) {
			t.Fatalf("%q gave %+v, %v", text, got, err)
		}
		_, _ = parseStatus([]byte(command)) // Nor does any text make it panic.
	})
}
