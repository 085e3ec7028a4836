package forkctl

import (
	"sync"

	"bulkhead/egress"
	"bulkhead/internal/reference"
)

// credentialCache spares each connection the unsealing of the repo's secrets.
type credentialCache struct {
	mu     sync.Mutex
	loaded bool
	list   []egress.Credential
}

func (c *credentialCache) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loaded, c.list = false, nil
}

// scopedCredentials are the secrets that the gateway uses in the cell's stead.
func (l *live) scopedCredentials() ([]egress.Credential, error) {
	cache := &l.credentials
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.loaded {
		return cache.list, nil
	}
	state, err := l.repo.Secrets()
	if err != nil {
		return nil, err
	}
	var list []egress.Credential
	for key, secret := range state.Secrets {
		hosts, err := l.repo.m.config.Egress.Sets.Parse(secret.Hosts)
		if err != nil {
			return nil, err
		}
		if len(hosts) > 0 {
			list = append(list, egress.Credential{
				Key: key, Reference: reference.To(key), Hosts: hosts, Value: secret.Value.InHeader(), Exclusive: secret.Exclusive, Cleartext: secret.Cleartext,
			})
		}
	}
	cache.loaded, cache.list = true, list
	return list, nil
}
