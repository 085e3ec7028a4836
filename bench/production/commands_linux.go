package main

import (
	_ "embed"
	"errors"
	"os"
	"time"

	"bulkhead/bench/internal/measure"
)

//go:embed compose.yaml
var composeFile []byte

// timed runs a docker command, and returns its milliseconds.
func (e *engine) timed(args ...string) (float64, error) {
	began := time.Now()
	err := measure.Run(append([]string{"docker", "--host", e.host}, args...)...)
	return measure.Milliseconds(time.Since(began)), err
}

func (p pair) commands() error {
	target := measure.Target{AtMost: 1.1}
	err := p.compare("`docker run --rm`", "ms", target, 3**rounds, func(e *engine) (float64, error) {
		return e.timed("run", "--rm", "database", "true")
	})
	if err != nil {
		return err
	}

	if err := p.each(func(e *engine) error { return e.shell(`docker run --detach --name idle database sleep 86400`) }); err != nil {
		return err
	}
	err = p.compare("`docker exec`", "ms", target, 5**rounds, func(e *engine) (float64, error) { return e.timed("exec", "idle", "true") })
	if err := errors.Join(err, p.each(func(e *engine) error { return e.shell(`docker rm --force idle`) })); err != nil {
		return err
	}

	return p.compare("`docker compose up`, 2 services", "ms", target, *rounds, func(e *engine) (float64, error) {
		compose := func(args ...string) (float64, error) {
			return e.timed(append([]string{"compose", "--project-directory", os.Getenv("HOME"), "--project-name", "stack"}, args...)...)
		}
		took, err := compose("up", "--detach")
		_, downErr := compose("down")
		return took, errors.Join(err, downErr)
	})
}
