package review

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCarryingFilesWithStandIns(t *testing.T) {
	const start = `put run.sh 'one\nTOKEN=standin-0123\ntwo\nTOKEN=standin-0123'; put plain 'text\n'`
	for name, c := range map[string]struct {
		change, inParent, want string
		named, warned          []string
		err                    error
	}{
		"other lines change": {
			change: `put run.sh 'zero\none\nTOKEN=standin-0123\n2\nTOKEN=standin-0123'`, want: "zero\none\nTOKEN=REAL-VALUE-1\n2\nTOKEN=REAL-VALUE-1",
		},
		"a copied line is named": {
			named:  []string{"run.sh"},
			change: `put run.sh 'one\nTOKEN=standin-0123\ntwo\nsend standin-0123\nTOKEN=standin-0123'`,
			want:   "one\nTOKEN=REAL-VALUE-1\ntwo\nsend standin-0123\nTOKEN=REAL-VALUE-1", warned: []string{"run.sh"},
		},
		"the fork writes it into another file": {change: `put plain 'standin-0123\n'`, err: &StandInError{[]string{"plain"}}},
		"the fork removes the lines":           {change: `put run.sh 'one\n'`, want: "one\n"},
		"the fork empties the file":            {change: `put run.sh ''`, want: ""},
		"the fork edits a line":                {change: `put run.sh 'one\nKEY=standin-0123\ntwo\nTOKEN=standin-0123'`, err: &StandInError{[]string{"run.sh"}}},
		"the fork renames the file":            {change: `mv run.sh go.sh`, err: &StandInError{[]string{"go.sh"}}},
		"an edited line is named": {
			change: `put run.sh 'one\nKEY=standin-0123\ntwo\nTOKEN=standin-0123'`, named: []string{"run.sh"},
			want: "one\nKEY=standin-0123\ntwo\nTOKEN=REAL-VALUE-1", warned: []string{"run.sh"},
		},
		"the parent has changed too": {change: `put run.sh 'one\n'`, inParent: `sed -i s/two/2wo/ run.sh`, err: &ConflictError{[]string{"run.sh"}}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, start, c.change)
			f.sh(f.parent, "sed -i s/standin-0123/REAL-VALUE-1/ run.sh; "+c.inParent)
			files := f.compare()
			plan, err := files.Plan(t.Context(), files.Changes, f.open(f.parent), StandIns{[]string{"standin-0123"}, c.named})
			if require.Equal(t, c.err, err); err != nil {
				return
			}
			require.NoError(t, plan.Stage(t.Context(), f.stage))
			require.NoError(t, Arm(f.stage))
			require.NoError(t, Settle(f.stage, f.parent))
			carried, err := os.ReadFile(f.parent + "/run.sh")
			require.NoError(t, err)
			require.Equal(t, c.want, string(carried))
			require.ElementsMatch(t, c.warned, plan.WithStandIns)
		})
	}
}
