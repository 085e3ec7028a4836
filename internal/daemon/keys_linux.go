package daemon

import (
	"context"
	"errors"
	"io"

	"bulkhead/forkctl"
	"bulkhead/forkctl/volume"
	"bulkhead/internal/api"
	"bulkhead/secretsfs"
)

func exportKey(_ context.Context, r *request, _ api.Named) (api.ImageKey, error) {
	image, key, err := r.repo.ImageKey()
	return api.ImageKey{Image: image, Key: string(key)}, err
}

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
		return "", api.Errorf(api.CodeUsage, "a passphrase has at most %d bytes", api.MaxPassphrase).Try("Give one line of text")
	}
	return string(input), err
}

// explainKeys is explain for what concerns keys, and nil for anything else.
func explainKeys(err error, as func(api.Code) *api.Error) *api.Error {
	switch {
	case errors.Is(err, secretsfs.ErrLocked):
		return as(api.CodeFailed).Try("Give its passphrase", "sudo", "bulkhead", "unlock")
	case errors.Is(err, secretsfs.ErrWrongPassphrase):
		return as(api.CodeDenied).Try("Try again", "sudo", "bulkhead", "unlock")
	case errors.Is(err, secretsfs.ErrBadMode):
		return as(api.CodeUsage).Try("See the choices", "bulkhead", "host-key", "set", "--help")
	case errors.Is(err, secretsfs.ErrNoHostKey), errors.Is(err, secretsfs.ErrWrongHostKey), errors.Is(err, secretsfs.ErrSealedElsewhere):
		return as(api.CodeFailed).Try("Put the recovery key, or a copy of the host key, in its place, and restart the daemon",
			"sudo", "install", "-bD", "-m", "600", "recovery.key", secretsfs.HostKeyFile(api.Root(), api.HostKeyFile()))
	case errors.Is(err, secretsfs.ErrNoKey), errors.Is(err, volume.ErrWrongKey):
		return as(api.CodeFailed).Try("Put back the repo's file in " + api.Root() + "/keys from a backup; the image is unchanged")
	case errors.Is(err, forkctl.ErrNotEncrypted):
		return as(api.CodeFailed).Try("Its image is plain ext4, which needs no key")
	default:
		return nil
	}
}
