// Package forkctl is the life cycle of repos: create, up, fork, down and delete.
// It decides nothing about who may do these; its caller does.
//
// One operation runs on a repo at a time. Each stores its intent first, undoes
// itself when it fails, and is finished or undone by Open if the process died.
package forkctl
