package secretsfs

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
	"golang.org/x/text/unicode/norm"

	"bulkhead/internal/text"
)

// Mode is what holds the host key. In each, the file is one that a standard tool reads.
type Mode string

// The modes.
const (
	ModeFile         Mode = "file"          // an age identity, in the clear
	ModeSystemdCreds Mode = "systemd-creds" // that identity as a credential named credentialName
	ModeTPM          Mode = "tpm"           // such a credential that only the TPM opens
	ModePassphrase   Mode = "passphrase"    // that identity in an armoured age file
)

const (
	credentialName = "bulkhead-host-key"
	// tpmCredentialID starts a credential that is sealed by the TPM alone: systemd's CRED_AES256_GCM_BY_TPM2_HMAC.
	tpmCredentialID = "\x0c\x7c\xc0\x7b\x11\x76\x45\x91\x9c\x4b\x0b\xea\x08\xbc\x20\xfe"
	// noPCRs binds a credential to nothing that was booted, or an update of the firmware would lose every repo.
	noPCRs = "--tpm2-pcrs="
)

var tpmDevice = "/dev/tpmrm0"

// HasTPM reports whether the kernel has found a TPM 2.0.
func HasTPM() bool {
	_, err := os.Stat(tpmDevice)
	return err == nil
}

func modeOf(stored []byte) Mode {
	content := string(bytes.TrimSpace(text.Decode(stored)))
	credential, _ := base64.StdEncoding.DecodeString(content)
	switch {
	case strings.HasPrefix(content, armor.Header):
		return ModePassphrase
	case content == "" || strings.Contains(content, "AGE-SECRET-KEY-"):
		return ModeFile
	case bytes.HasPrefix(credential, []byte(tpmCredentialID)):
		return ModeTPM
	default:
		return ModeSystemdCreds
	}
}

func wrap(key *age.X25519Identity, mode Mode, passphrase string) ([]byte, error) {
	plain := []byte(key.String() + "\n")
	switch mode {
	case ModeFile:
		return plain, nil
	case ModeSystemdCreds:
		return systemdCreds(plain, "encrypt", noPCRs)
	case ModeTPM:
		if !HasTPM() {
			return nil, fmt.Errorf("%w: this host has no TPM 2.0 (%s)", ErrBadMode, tpmDevice)
		}
		return systemdCreds(plain, "encrypt", noPCRs, "--with-key=tpm2")
	case ModePassphrase:
		recipient, err := age.NewScryptRecipient(norm.NFC.String(passphrase))
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadMode, err)
		}
		var stored bytes.Buffer
		armoured := armor.NewWriter(&stored)
		err = errors.Join(encrypt(armoured, recipient, plain), armoured.Close())
		return stored.Bytes(), err
	default:
		return nil, fmt.Errorf("%w: %q is not tpm, file, systemd-creds or passphrase", ErrBadMode, mode)
	}
}

func unwrap(stored []byte, passphrase string) (_ *age.X25519Identity, err error) {
	plain := text.Decode(stored)
	switch modeOf(stored) {
	case ModeFile:
	case ModeSystemdCreds, ModeTPM:
		if plain, err = systemdCreds(stored, "decrypt"); err != nil {
			err = fmt.Errorf("%w: %w", ErrSealedElsewhere, err)
		}
	case ModePassphrase:
		plain, err = openWithPassphrase(stored, passphrase)
	}
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(plain)) { // A saved recovery key may have notes around it.
		if key, err := age.ParseX25519Identity(strings.TrimSpace(line)); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("it is not a host key") // The parser's error may quote the key.
}

func openWithPassphrase(stored []byte, passphrase string) ([]byte, error) {
	identity, err := age.NewScryptIdentity(norm.NFC.String(passphrase))
	if err != nil { // It is empty.
		return nil, ErrWrongPassphrase
	}
	r, err := age.Decrypt(armor.NewReader(bytes.NewReader(stored)), identity)
	if _, mismatch := errors.AsType[*age.NoIdentityMatchError](err); mismatch {
		return nil, ErrWrongPassphrase
	}
	if err != nil {
		return nil, fmt.Errorf("the host key is damaged: %w", err)
	}
	return io.ReadAll(r)
}

func encrypt(to io.Writer, recipient age.Recipient, plain []byte) error {
	w, err := age.Encrypt(to, recipient)
	if err != nil {
		return err
	}
	_, err = w.Write(plain)
	return errors.Join(err, w.Close())
}

func systemdCreds(input []byte, args ...string) ([]byte, error) {
	cmd := exec.Command("systemd-creds", append(args, "--name="+credentialName, "-", "-")...)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		said := bytes.TrimSpace(exit.Stderr) // The TPM's library logs its own lines first.
		return nil, fmt.Errorf("systemd-creds: %s", said[bytes.LastIndexByte(said, '\n')+1:])
	}
	return output, err
}
