package forkctl

import "bulkhead/internal/share"

// Descriptors returns the repo's share of the daemon's file descriptors for one use, such as its ports.
func (r *Repo) Descriptors(use string) share.Share {
	class := share.Descriptors().Forks
	if r.Record().Kind.IsGrand() {
		class = share.Descriptors().Grands
	}
	return class.For(r.guid).For(use)
}
