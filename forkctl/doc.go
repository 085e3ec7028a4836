// Package forkctl is the life cycle of repos: create, up, fork, reset, down and delete.
// It decides nothing about who may do these; its Gatekeeper does.
//
// One operation runs on a repo at a time. It stores what it wants in the repo's record, and reconcile
// takes the steps that package lifecycle names until the repo is in that state. If the process
// dies, or a step fails, the next reconcile goes on from there.
package forkctl
