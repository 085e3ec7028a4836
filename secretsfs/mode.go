package secretsfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
	"golang.org/x/text/unicode/norm"
)

// Mode is what holds the host key. In each, the file is one that a standard tool reads.
type Mode string

// The modes.
const (
	ModeFile         Mode = "file"          // an age identity, in the clear
	ModeSystemdCreds Mode = "systemd-creds" // that identity as a credential named credentialName
	ModePassphrase   Mode = "passphrase"    // that identity in an armoured age file
)

const credentialName = "bulkhead-host-key"

func modeOf(stored []byte) Mode {
	switch text := string(bytes.TrimSpace(stored)); {
	case strings.HasPrefix(text, armor.Header):
		return ModePassphrase
	case text == "" || strings.Contains(text, "AGE-SECRET-KEY-"):
		return ModeFile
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
		// Bound to no PCR, or an update of the firmware or of Secure Boot's lists would lose every repo.
		return systemdCreds(plain, "encrypt", "--tpm2-pcrs=")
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
		return nil, fmt.Errorf("%w: %q is not file, systemd-creds or passphrase", ErrBadMode, mode)
	}
}

func unwrap(stored []byte, passphrase string) (_ *age.X25519Identity, err error) {
	plain := stored
	switch modeOf(stored) {
	case ModeFile:
	case ModeSystemdCreds:
		plain, err = systemdCreds(stored, "decrypt")
	case ModePassphrase:
		plain, err = openWithPassphrase(stored, passphrase)
	}
	if err != nil {
		return nil, err
	}
	key, err := age.ParseX25519Identity(string(bytes.TrimSpace(plain)))
	if err != nil { // The cause may quote the key.
		return nil, errors.New("it is not a host key")
	}
	return key, nil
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
		return nil, fmt.Errorf("systemd-creds: %s", bytes.TrimSpace(exit.Stderr))
	}
	return output, err
}
