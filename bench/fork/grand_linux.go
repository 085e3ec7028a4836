package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"bulkhead/bench/internal/measure"
)

// firstRow is what stack.sh's shop answers.
const firstRow = "1 orders"

// grand is a running copy of the shop.
type grand struct{ name, image string }

type description struct {
	Name, GUID string
	Ports      []struct{ Host string }
}

// describe runs a `bulkhead repo` command that answers with a repo.
func describe(args ...string) (description, error) {
	var reply struct {
		Data     description
		Warnings []string
	}
	text, err := measure.Output(append([]string{"bulkhead", "-o", "json", "repo"}, args...)...)
	if err == nil {
		err = json.Unmarshal([]byte(text), &reply)
	}
	if err == nil && args[0] == "fork" && len(reply.Warnings) > 0 {
		err = fmt.Errorf("%s: %q", reply.Data.Name, reply.Warnings)
	}
	return reply.Data, err
}

func imageOf(guid string) string {
	return filepath.Join(os.Getenv("BULKHEAD_ROOT"), "pool", "images", guid, "image")
}

func (d description) serves() error {
	if len(d.Ports) == 0 {
		return fmt.Errorf("%s has no port", d.Name)
	}
	return expectRow(measure.Output("curl", "-fsS", "http://"+d.Ports[0].Host+"/cgi-bin/orders"))
}

func expectRow(row string, err error) error {
	if err == nil && strings.TrimSpace(row) != firstRow {
		return fmt.Errorf("the shop answered %q", row)
	}
	return err
}

// fork returns once the fork has served a row.
func (g grand) fork(tag string) (description, error) {
	fork, err := describe("fork", "--parent", g.name, "--tag", tag)
	if err != nil {
		return fork, err
	}
	return fork, fork.serves()
}

func (g grand) timedFork(tag string) measure.Contender {
	return func(round int) (float64, error) {
		began := time.Now()
		fork, err := g.fork(fmt.Sprint(tag, round))
		took := measure.Milliseconds(time.Since(began))
		if err != nil {
			return 0, err
		}
		return took, errors.Join(measure.Run("bulkhead", "repo", "delete", "--name", fork.Name, "--purge"), g.settle())
	}
}

// settle keeps a round from paying for the removal of the last one's copy.
func (g grand) settle() error { return measure.Run("sync", "--file-system", g.image) }
