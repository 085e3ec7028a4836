package secretsfs

const backupPrefix = "backup."

// SetBackupAccess stores, encrypted, the settings that open an id's backups. It replaces the earlier ones.
func (v *Vault) SetBackupAccess(id string, access []byte) error {
	return v.write(backupPrefix+id, access, true)
}

// BackupAccess returns what SetBackupAccess stored, or wraps ErrNoKey.
func (v *Vault) BackupAccess(id string) ([]byte, error) { return v.unseal(backupPrefix + id) }

// RemoveBackupAccess deletes it, if there is any.
func (v *Vault) RemoveBackupAccess(id string) error { return v.Remove(backupPrefix + id) }
