// Package crashpoint lets tests kill the daemon between any two lasting changes.
//
// Whatever writes durably, mounts, or ends a step calls Pass. In a build without
// the tag "crashpoints", which is every release, that is an empty function.
//
// With the tag, Pass is active while the file crashpoints exists in BULKHEAD_ROOT, where only root can put it. The file
// lists the points that have been reached. At a point that is not listed, the process appends it and dies by SIGKILL.
// So a test that repeats an operation until it succeeds has interrupted it, and its recovery, at every point without
// knowing any of them. A regular expression in crashpoints.only limits this to the points whose chain of files it
// matches.
package crashpoint

// Shared runs work whose points leave the same state whoever calls it, so that each is tried only once.
func Shared(work func() error) error { return work() }
