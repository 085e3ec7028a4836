// Package thread runs code in other namespaces without moving the process.
package thread

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Disposable runs work on a thread that ends with it, so work may change that
// thread's namespaces, directory and credentials. Processes that it starts
// inherit them; goroutines do not.
func Disposable(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread cannot end, and /proc/self shows its namespaces.
		defer runtime.UnlockOSThread()
		done <- Disposable(work)
	}()
	return <-done
}

// InNetwork runs work in a network namespace. Sockets that it opens stay there.
func InNetwork(namespace *os.File, work func() error) error {
	return Disposable(func() error {
		if err := WithFD(namespace, func(fd int) error { return unix.Setns(fd, unix.CLONE_NEWNET) }); err != nil {
			return fmt.Errorf("join the network namespace: %w", err)
		}
		return work()
	})
}
