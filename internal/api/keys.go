package api

// The operations on keys. A passphrase is the call's input and never a parameter, which policy would see.
var (
	// Exporting counts as a change so that it is audited.
	RepoKeyExport = Operation[Named, ImageKey]{Info{
		Name: "repo.key.export", Effect: Changes, Summary: "Print the key that opens a grand's image with plain cryptsetup",
		Details: "Only root can. The same key opens every fork of the grand. With -o json, the image's path is printed too.",
		Example: "bulkhead repo key export --name shop > shop.key",
	}}
	HostKeyStatus = Operation[None, HostKey]{Info{
		Name: "host-key.status", Effect: Reads, Summary: "Show how the host key is protected, and whether it is locked",
	}}
	HostKeySet = Operation[HostKeyParams, HostKey]{Info{
		Name: "host-key.set", Effect: Changes, Summary: "Choose how the host key is protected",
		Details: "Only root can. With a passphrase, encrypted repos wait for `bulkhead unlock` after each boot, and nothing can recover one that is forgotten.",
		Example: "bulkhead host-key set --mode tpm\nbulkhead host-key set --mode passphrase",
	}}
	HostKeyExport = Operation[None, RecoveryKey]{Info{
		Name: "host-key.export", Effect: Changes, Summary: "Print the recovery key, which opens this host's state folder on any machine",
		Details: "Only root can. It opens every repo and secret, now and later, so keep it off this machine and apart from copies of the state folder.",
		Example: "sudo bulkhead host-key export > recovery.key",
	}}
	Unlock = Operation[None, HostKey]{Info{
		Name: "unlock", Effect: Changes, Summary: "Give the host key's passphrase, and start the grands that waited for it",
		Details: "It asks at the terminal, or reads one line of its input.",
	}}
)

// MaxPassphrase is the most bytes that a passphrase has.
const MaxPassphrase = 1024

// ImageKey is a LUKS2 file and its key.
type ImageKey struct {
	Image string `json:"image"`
	Key   string `json:"key"`
}

// HostKeyParams are the parameters of HostKeySet.
type HostKeyParams struct {
	Mode string `json:"mode" required:"" help:"tpm (sealed by the TPM), file (a file of root's), systemd-creds (sealed as systemd chooses) or passphrase"`
}

// HostKey is the state of the key that seals all others.
type HostKey struct {
	Mode   string `json:"mode"`
	Locked bool   `json:"locked"`
	File   string `json:"file"`
	// Exported says whether a recovery key was ever exported.
	Exported bool `json:"exported"`
}

// RecoveryKey is the host key in the clear.
type RecoveryKey struct {
	Key string `json:"key"`
}

// HostKeyFile returns where a new install keeps the host key: outside Root, so that no copy of that folder has it.
func HostKeyFile() string {
	if Root() == DefaultRoot {
		return "/etc/bulkhead/host.key"
	}
	return Root() + ".key"
}
