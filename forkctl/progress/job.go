// Package progress connects an operation to the caller who waits for it.
package progress

import (
	"fmt"
	"io"
	"log/slog"
	"time"

	"bulkhead/internal/crashpoint"
	"bulkhead/proxy"
)

// Job is one operation, as its caller sees it.
type Job struct {
	// Caller is who the operation's hooks and shells act for.
	Caller proxy.Caller
	// Key names the limited SSH key that the caller came with, if any.
	Key string
	// Progress is told of each step as it begins.
	Progress func(step string)
	Warn     func(message string)
	// Output takes what hooks print.
	Output io.Writer
	// Steps are the steps that have ended.
	Steps []Step
}

// Step is one timed part of a Job.
type Step struct {
	Name     string
	Duration time.Duration
}

// Unattended is a job that nobody waits for. What hooks print is not logged,
// as it belongs to the encrypted repo.
func Unattended(repo string) *Job {
	return &Job{
		Progress: func(step string) { slog.Debug(step, "repo", repo) },
		Warn:     func(message string) { slog.Warn(message, "repo", repo) },
		Output:   io.Discard,
	}
}

// Step runs and times one part of the job.
func (j *Job) Step(name string, work func() error) error {
	j.Progress(name)
	began := time.Now()
	err := work()
	crashpoint.Pass()
	j.Steps = append(j.Steps, Step{name, time.Since(began)})
	return err
}

// Warnf formats a warning.
func (j *Job) Warnf(format string, args ...any) { j.Warn(fmt.Sprintf(format, args...)) }

// WarnIf warns of an error that does not fail the job.
func (j *Job) WarnIf(err error) {
	if err != nil {
		j.Warn(err.Error())
	}
}
