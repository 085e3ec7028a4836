package forkctl

import "bulkhead/forkctl/catalog"

// MakePrivate marks a repo that holds its creator's own files, such as an agent's login.
func (r *Repo) MakePrivate() error {
	if r.Record().Private {
		return nil
	}
	return r.update(func(record *catalog.Repo) { record.Private = true })
}
