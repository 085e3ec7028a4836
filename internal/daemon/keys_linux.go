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

func (d *daemon) hostKey(context.Context, *request, api.None) (api.HostKey, error) {
	vault := d.repos.Vault()
	return api.HostKey{Mode: string(vault.Mode()), Locked: vault.Locked(), File: vault.File(), Exported: vault.Exported()}, nil
}

func (d *daemon) exportRecoveryKey(context.Context, *request, api.None) (api.RecoveryKey, error) {
	key, err := d.repos.Vault().ExportRecoveryKey()
	return api.RecoveryKey{Key: key}, err
}

// adviseRecoveryKey follows each new repo until root has exported one.
func (d *daemon) adviseRecoveryKey(r *request) {
	if vault := d.repos.Vault(); !vault.Exported() && r.caller.IsAdmin() {
		r.Warn("encrypted repos and secrets are lost with the host key (" + vault.File() + ", mode " + string(vault.Mode()) +
			"). Save a recovery key, and keep it off this machine: sudo bulkhead host-key export > recovery.key")
	}
}

func (d *daemon) setHostKey(ctx context.Context, r *request, p api.HostKeyParams) (api.HostKey, error) {
	passphrase, err := r.passphrase()
	if err == nil {
		err = d.repos.Vault().SetMode(secretsfs.Mode(p.Mode), passphrase)
	}
	if err != nil {
		return api.HostKey{}, err
	}
	return d.hostKey(ctx, r, api.None{})
}

func (d *daemon) unlock(ctx context.Context, r *request, _ api.None) (api.HostKey, error) {
	passphrase, err := r.passphrase()
	if err == nil {
		err = d.repos.Unlock(ctx, r.job, passphrase)
	}
	if err != nil {
		return api.HostKey{}, err
	}
	return d.hostKey(ctx, r, api.None{})
}

func (r *request) passphrase() (string, error) {
	input, err := io.ReadAll(io.LimitReader(r.Stdin, api.MaxPassphrase+1))
	if len(input) > api.MaxPassphrase {
		return "", fault.Errorf(fault.Usage, "a passphrase has at most %d bytes", api.MaxPassphrase).Try("Give one line of text")
	}
	return string(input), err
}
