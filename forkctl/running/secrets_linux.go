package running

import (
	"encoding/json"
	"errors"
	"sync"

	"bulkhead/egress"
	"bulkhead/internal/reference"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

func (s *Supervisor) secrets() (secretsfs.State, error) {
	return s.image.Store.Secrets.Load(s.record.GUID)
}

// deliverSecrets writes the repo's values to the cell's tmpfs.
func (c *Cell) deliverSecrets() error {
	state, err := c.repo.secrets()
	if err != nil {
		return err
	}
	tmpfs, err := c.process.OpenSecrets()
	if err != nil {
		return err
	}
	defer tmpfs.Close()
	return state.Deliver(tmpfs)
}

// RedeliverSecrets passes a change to the secrets on to a running cell and its gateway.
func (s *Supervisor) RedeliverSecrets() error {
	if c := s.Running(); c != nil {
		c.credentials.drop()
		if err := c.deliverSecrets(); !errors.Is(err, isolate.ErrNoCell) {
			return err
		}
	}
	return nil
}

// DeliveredEnv returns the values that the cell's processes can be given, a fork's stand-ins included.
// It works while the host key is locked.
func (c *Cell) DeliveredEnv() (values map[string]string, _ error) {
	tmpfs, err := c.process.OpenSecrets()
	if err != nil {
		return nil, err
	}
	defer tmpfs.Close()
	content, err := tmpfs.ReadFile(reference.EnvFile)
	if err == nil {
		err = json.Unmarshal(content, &values)
	}
	return values, err
}

// SecretVariables returns what compose is to interpolate for each key: a reference, or the bind source of a file.
func SecretVariables(state secretsfs.State, prefix string) map[string]string {
	variables := map[string]string{}
	for key, mode := range state.Modes() {
		variables[prefix+key] = reference.To(key)
		if mode == secretsfs.AsFile {
			variables[prefix+key] = reference.File(key)
		}
	}
	return variables
}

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

// scopedCredentials are the secrets that the gateway sends on the cell's behalf.
func (c *Cell) scopedCredentials() ([]egress.Credential, error) {
	cache := &c.credentials
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.loaded {
		return cache.list, nil
	}
	state, err := c.repo.secrets()
	if err != nil {
		return nil, err
	}
	var list []egress.Credential
	for key, secret := range state.Secrets {
		hosts, err := c.repo.host.Egress.Sets.Parse(secret.Hosts)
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
