package forkctl

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"bulkhead/forkctl/freeze"
)

// Freeze suspends the forks in a scope, and the agents' sandboxes in its grands. It takes no repo's
// opLock, so nothing that a fork does can delay it. After an error, all else is frozen even so.
func (m *Manager) Freeze(scope string) error {
	m.freezing.Lock()
	defer m.freezing.Unlock()
	repos := slices.DeleteFunc(m.ListAll(), func(r *Repo) bool { return !freeze.Within(r.Name(), scope) })
	var guids []string
	for _, r := range repos {
		guids = append(guids, r.record.GUID)
	}
	m.config.Freeze.Add(scope, guids)
	for _, r := range repos {
		if !r.record.IsGrand() {
			r.interrupt("a freeze")
		}
	}
	err := applyFreeze(repos)
	if saveErr := m.config.Freeze.Save(); saveErr != nil {
		err = errors.Join(err, fmt.Errorf("the freeze holds, but would not outlast a restart: %w", saveErr))
	}
	return err
}

// Thaw ends the freeze of a scope, and of those within it.
func (m *Manager) Thaw(scope string) error {
	m.freezing.Lock()
	defer m.freezing.Unlock()
	if err := m.config.Freeze.Remove(scope); err != nil {
		return err
	}
	return applyFreeze(m.List())
}

func applyFreeze(repos []*Repo) error {
	errs := make([]error, len(repos))
	var all sync.WaitGroup
	for i, r := range repos {
		all.Go(func() { errs[i] = r.Cell.ApplyFreeze() })
	}
	all.Wait()
	return errors.Join(errs...)
}
