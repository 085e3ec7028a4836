package daemon

import (
	"context"
	"io"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/secretsfs"
)

func exportKey(_ context.Context, r *request, _ api.Named) (api.ImageKey, error) {
	image, key, err := r.repo.ImageKey()
	return api.ImageKey{Image: image, Key: string(key)}, err
}

func hostKeyFile() string { return secretsfs.HostKeyFile(api.Root(), api.HostKeyFile()) }

func hostKey(_ context.Context, r *request, _ api.None) (api.HostKey, error) {
	vault := r.repos.Vault()
	return api.HostKey{Mode: string(vault.Mode()), Locked: vault.Locked(), File: vault.File(), Exported: vault.Exported()}, nil
}

func exportRecoveryKey(_ context.Context, r *request, _ api.None) (api.RecoveryKey, error) {
	key, err := r.repos.Vault().ExportRecoveryKey()
	return api.RecoveryKey{Key: key}, err
}

// adviseRecoveryKey follows each new repo until root has exported one.
func adviseRecoveryKey(r *request) {
	if vault := r.repos.Vault(); !vault.Exported() && r.caller.IsAdmin() {
		r.Warn("encrypted repos and secrets are lost with the host key (" + vault.File() + ", mode " + string(vault.Mode()) +
			"). Save a recovery key, and keep it off this machine: sudo bulkhead host-key export > recovery.key")
	}
}

func setHostKey(ctx context.Context, r *request, p api.HostKeyParams) (api.HostKey, error) {
	passphrase, err := r.passphrase()
	if err == nil {
		err = r.repos.Vault().SetMode(secretsfs.Mode(p.Mode), passphrase)
	}
	if err != nil {
		return api.HostKey{}, err
	}
	return hostKey(ctx, r, api.None{})
}

func unlock(ctx context.Context, r *request, _ api.None) (api.HostKey, error) {
	passphrase, err := r.passphrase()
	if err == nil {
		err = r.repos.Unlock(ctx, r.job, passphrase)
	}
	if err != nil {
		return api.HostKey{}, err
	}
	return hostKey(ctx, r, api.None{})
}

func (r *request) passphrase() (string, error) {
	input, err := io.ReadAll(io.LimitReader(r.Stdin, api.MaxPassphrase+1))
	if len(input) > api.MaxPassphrase {
		return "", fault.Errorf(fault.Usage, "a passphrase has at most %d bytes", api.MaxPassphrase).Try("Give one line of text")
	}
	return string(input), err
}
