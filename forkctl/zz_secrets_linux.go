package forkctl

func (m *Manager) copySecrets(_, _ string) error { return nil }
func (m *Manager) removeSecrets(string) error    { return nil }
