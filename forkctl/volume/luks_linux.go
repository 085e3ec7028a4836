package volume

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	luksMagic    = "LUKS\xba\xbe"
	exitWrongKey = 2 // cryptsetup's exit code
)

// CanEncrypt wraps ErrNoDMCrypt if the kernel cannot open encrypted images, and exec.ErrNotFound if
// cryptsetup is missing.
func CanEncrypt() error {
	// Opening the control device loads device-mapper, and asking for the target loads dm-crypt.
	if err := withFile("/dev/mapper/control", askForCryptTarget); err != nil {
		return fmt.Errorf("%w (%v)", ErrNoDMCrypt, err) //nolint:errorlint // A missing device must not read as a missing image.
	}
	_, err := exec.LookPath("cryptsetup")
	return err
}

func askForCryptTarget(control int) error {
	var request struct {
		unix.DmIoctl
		_ [256]byte // room for the answer
	}
	request.Version[0] = unix.DM_VERSION_MAJOR
	request.Data_size = uint32(unsafe.Sizeof(request))
	request.Data_start = unix.SizeofDmIoctl
	copy(request.Name[:], "crypt")
	return ioctl(control, unix.DM_GET_TARGET_VERSION, &request)
}

func (p *Pool) mapping(id string) string { return "bulkhead-" + p.id + "-" + id }

func mappingDevice(name string) string { return "/dev/mapper/" + name }

func formatLUKS(ctx context.Context, device string, key []byte) error {
	if len(key) == 0 {
		return fmt.Errorf("%w: it is empty", ErrWrongKey)
	}
	// Keys are random, so stretching them adds nothing. The header takes 2 MiB and not the usual 16.
	return run(ctx, key, "cryptsetup", "luksFormat", "--batch-mode", "--type=luks2", "--key-file=-",
		"--cipher=aes-xts-plain64", "--key-size=512", "--sector-size=4096", "--offset=4096",
		"--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000", device)
}

// checkKeyFits refuses a missing key, and a key for a plain image, whose owner believes it encrypted.
func checkKeyFits(image string, key []byte) error {
	magic := make([]byte, len(luksMagic))
	if err := withFile(image, func(fd int) error { _, err := unix.Read(fd, magic); return err }); err != nil {
		return err
	}
	switch encrypted := string(magic) == luksMagic; {
	case encrypted && len(key) == 0:
		return fmt.Errorf("%w: the image is encrypted, and no key was given", ErrWrongKey)
	case encrypted:
		return CanEncrypt()
	case key != nil:
		return fmt.Errorf("%w: a key was given, but the image has no LUKS header", ErrWrongKey)
	}
	return nil
}

// withMapping unlocks device for the length of use. The mapping lasts longer only if use mounts it.
func withMapping(ctx context.Context, device, name string, key []byte, use func(device string) error) error {
	err := run(ctx, key, "cryptsetup", "open", "--type=luks2", "--key-file=-", "--allow-discards",
		"--disable-external-tokens", device, name)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitWrongKey {
		return fmt.Errorf("%w: it does not unlock the image", ErrWrongKey)
	}
	if err == nil {
		err = use(mappingDevice(name))
	}
	return errors.Join(err, closeMapping(context.WithoutCancel(ctx), name))
}

// closeMapping removes a mapping, if there is one, as soon as nothing uses it.
func closeMapping(ctx context.Context, name string) error {
	if !mappingExists(name) {
		return nil
	}
	err := run(ctx, nil, "cryptsetup", "close", "--deferred", name)
	if err != nil && mappingExists(name) { // Otherwise an earlier request took effect meanwhile.
		return err
	}
	return nil
}

func mappingExists(name string) bool {
	paths, _ := filepath.Glob("/sys/block/dm-*/dm/name") // The pattern is well formed.
	for _, path := range paths {
		if found, err := os.ReadFile(path); err == nil && string(found) == name+"\n" {
			return true
		}
	}
	return false
}
