package progress

import (
	"fmt"
	"io"
	"time"

	"github.com/docker/go-units"
)

const reportEvery = 2 * time.Second

// Reader reports a step at once, and then now and again with how much of r has been read.
func Reader(r io.Reader, step string, report func(string)) io.Reader {
	report(step)
	return &reader{from: r, step: step, report: report, reported: time.Now()}
}

type reader struct {
	from     io.Reader
	step     string
	report   func(string)
	total    int64
	reported time.Time
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if r.total += int64(n); time.Since(r.reported) >= reportEvery {
		r.reported = time.Now()
		r.report(fmt.Sprintf("%s: %s so far", r.step, units.HumanSize(float64(r.total))))
	}
	return n, err
}
