// Package measure is what the benchmarks share: a private host, alternating rounds, and one form of table.
package measure

import (
	"fmt"
	"slices"
	"time"
)

// A Contender does one round's work and returns its figure.
type Contender func(round int) (float64, error)

// Timed makes a contender whose figure is the milliseconds that work takes.
func Timed(work func(round int) error) Contender {
	return func(round int) (float64, error) {
		began := time.Now()
		err := work(round)
		return Milliseconds(time.Since(began)), err
	}
}

func Milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// Medians runs each contender once a round, starting with another each time, so that a machine
// that speeds up or slows down favours none. It returns each one's median.
func Medians(rounds int, contenders ...Contender) ([]float64, error) {
	figures := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			figure, err := contenders[i](round)
			if err != nil {
				return nil, err
			}
			figures[i] = append(figures[i], figure)
		}
	}
	medians := make([]float64, len(contenders))
	for i := range figures {
		medians[i] = Median(figures[i])
	}
	return medians, nil
}

func Median(figures []float64) float64 {
	return slices.Sorted(slices.Values(figures))[len(figures)/2]
}

// A Target bounds the ratio of Bulkhead's figure to the baseline's. The zero value sets no bound.
type Target struct{ AtLeast, AtMost float64 }

func (t Target) judge(ratio float64) string {
	verdict := map[bool]string{true: "met", false: "**missed**"}
	switch {
	case t.AtLeast > 0:
		return fmt.Sprintf("at least %g: %s", t.AtLeast, verdict[ratio >= t.AtLeast])
	case t.AtMost > 0:
		return fmt.Sprintf("at most %g: %s", t.AtMost, verdict[ratio <= t.AtMost])
	}
	return ""
}

// Table begins a Markdown table, whose figures go to docs/performance.md and whose targets to bench/README.md.
func Table(baseline string) {
	fmt.Printf("\n| Work | Bulkhead | %s | Ratio | Target |\n|---|--:|--:|--:|---|\n", baseline)
}

func Row(work, unit string, ours, baseline float64, target Target) {
	ratio := ours / baseline
	fmt.Printf("| %s | %s %s | %s %[3]s | %[5]s | %s |\n", work, Round(ours), unit, Round(baseline), Round(ratio), target.judge(ratio))
}

// Round keeps three digits, which is more than repeats from run to run.
func Round(figure float64) string {
	if figure >= 100 {
		return fmt.Sprintf("%.0f", figure)
	}
	return fmt.Sprintf("%.3g", figure)
}
