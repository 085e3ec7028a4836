// Command clone times the storage step of a fork against cp --reflink=always, in alternating rounds.
//
//	sudo go run ./bench/clone
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/volume"
	"bulkhead/internal/testhost"
)

const (
	bigSize   = 128 << 30
	emptySize = 2 << 30
)

func main() {
	rounds := flag.Int("rounds", 9, "how many times each contender runs")
	extents := flag.Int("extents", 200_000, "the least number of extents in the large image")
	flag.Parse()
	if !testhost.Inside() {
		self, err := os.Executable()
		if err != nil {
			log.Fatal(err)
		}
		testhost.Exec(append([]string{self}, os.Args[1:]...)...)
	}
	if err := run(context.Background(), max(1, *rounds), *extents); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, rounds, extents int) (retErr error) {
	dir, err := os.MkdirTemp("", "bench-clone")
	if err != nil {
		return err
	}
	defer func() { retErr = errors.Join(retErr, os.RemoveAll(dir)) }()
	pool, err := volume.OpenPool(ctx, volume.PoolConfig{Dir: dir + "/pool", BackingFile: dir + "/pool.img"})
	if err != nil {
		return err
	}
	defer func() { retErr = errors.Join(retErr, pool.Close()) }()
	for id, size := range map[string]int64{"big": bigSize, "empty": emptySize} {
		at := filepath.Join(dir, id)
		if err := errors.Join(pool.EnsureHeadroom(ctx), pool.Create(ctx, id, size, nil), pool.Mount(ctx, id, at, nil)); err != nil {
			return err
		}
		defer func() { retErr = errors.Join(retErr, pool.Unmount(ctx, id, at)) }()
	}
	if extents, err = fragment(ctx, pool, "big", dir+"/big", extents); err != nil {
		return err
	}

	// Every copy stays to the end, so that no round pays for the removal of another's.
	clone := func(id string) func(string) error {
		return func(name string) error { return pool.Clone(ctx, id, name, filepath.Join(dir, id)) }
	}
	reflink := func(name string) error {
		// btrfs clones a nodatacow file only into another such file.
		target := filepath.Join(dir, "pool", "copies", name)
		return command("cp", "--reflink=always", pool.ImagePath("big"), target)
	}
	if err := errors.Join(os.Mkdir(dir+"/pool/copies", 0o700), command("chattr", "+C", dir+"/pool/copies")); err != nil {
		return err
	}
	settle := func() error { return errors.Join(pool.EnsureHeadroom(ctx), syncFS(dir+"/pool")) }
	times, err := race(rounds, settle, clone("big"), clone("empty"), reflink)
	if err != nil {
		return err
	}
	fmt.Printf("128 GiB image with %d extents, mounted; median (least to most) of %d rounds\n", extents, rounds)
	big := report("clone", times[0])
	empty := report("clone of an empty 2 GiB image", times[1])
	copied := report("cp --reflink=always", times[2])
	fmt.Printf("cp takes %.0f times as long as the clone (target: at least 50)\n", copied/big)
	fmt.Printf("the clone takes %.2f times as long as the empty one (target: at most 2)\n", big/empty)
	return nil
}

// race runs each contender once a round, starting with another each time, and returns their sorted times.
func race(rounds int, settle func() error, contenders ...func(name string) error) ([][]time.Duration, error) {
	times := make([][]time.Duration, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			if err := settle(); err != nil {
				return nil, err
			}
			start := time.Now()
			if err := contenders[i](fmt.Sprintf("copy-%d-%d", round, i)); err != nil {
				return nil, err
			}
			times[i] = append(times[i], time.Since(start))
			slices.Sort(times[i])
		}
	}
	return times, nil
}

// report prints sorted times, and returns their median in milliseconds.
func report(name string, times []time.Duration) float64 {
	ms := func(i int) float64 { return times[i].Seconds() * 1000 }
	fmt.Printf("  %-30s %8.1f ms (%.1f to %.1f)\n", name, ms(len(times)/2), ms(0), ms(len(times)-1))
	return ms(len(times) / 2)
}

func command(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}

func syncFS(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(f.Fd())), f.Close())
}
