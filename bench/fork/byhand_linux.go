package main

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"bulkhead/bench/internal/measure"
)

//go:embed byhand.sh
var byHandScript string

// byHand times so many copies at once, until each has served a row.
func (g grand) byHand(count int) measure.Contender {
	copies := filepath.Join(os.Getenv("BULKHEAD_ROOT"), "pool", "copies")
	return func(int) (float64, error) {
		// btrfs clones a nodatacow file only into another such file.
		if _, err := measure.Shell(`mkdir -p "$1" ~/root; [[ $(stat -fc %T "$1") != btrfs ]] || chattr +C "$1"`, copies); err != nil {
			return 0, err
		}
		stops, began := make([]func() error, count), time.Now()
		err := together(count, func(i int) (err error) {
			stops[i], err = g.copyByHand(filepath.Join(copies, fmt.Sprint(i)))
			return err
		})
		took := measure.Milliseconds(time.Since(began))
		return took, errors.Join(err, together(count, func(i int) error { return stops[i]() }), os.RemoveAll(copies), g.settle())
	}
}

// copyByHand returns once the copy has served a row. The caller must call stop, also after an error.
func (g grand) copyByHand(image string) (stop func() error, _ error) {
	var stderr strings.Builder
	cmd := exec.Command("unshare", "--mount", "--net", "--pid", "--fork", "bash", "-c", byHandScript, "byhand",
		g.image, image, filepath.Join(os.Getenv("HOME"), g.name, "shop", ".env"))
	cmd.Stderr = &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return func() error { return nil }, err
	}
	return func() error {
		if err := errors.Join(stdin.Close(), cmd.Wait()); err != nil {
			return fmt.Errorf("fork by hand: %w\n%s", err, &stderr)
		}
		return nil
	}, expectRow(bufio.NewReader(stdout).ReadString('\n'))
}
