package measure

import (
	"log"
	"testing"
)

// Fixtures lets a benchmark use the tests' images and servers, which keep their files in dir.
// A failure panics, so that Main still clears up.
func Fixtures(dir string) testing.TB { return fixtures{dir: dir} }

// cleanups are run by Main, last first.
var cleanups []func()

type fixtures struct {
	testing.TB
	dir string
}

func (fixtures) Helper()                           {}
func (fixtures) Cleanup(undo func())               { cleanups = append(cleanups, undo) }
func (fixtures) Fatal(args ...any)                 { log.Panic(args...) }
func (fixtures) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (fixtures) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (fixtures) Name() string                      { return "benchmark" }
func (f fixtures) TempDir() string                 { return f.dir }
