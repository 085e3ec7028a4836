package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

const (
	bootPatience = 10 * time.Minute
	// Emulation on a busy machine is slower than systemd's time-outs allow. It can also lose
	// ticks while the kernel tests its timer at boot, and the kernel then panics.
	kernelOptions = "root=/dev/vda rootfstype=ext4 rw console=ttyS0 quiet panic=1 mitigations=off cryptomgr.notests no_timer_check " +
		"systemd.default_device_timeout_sec=600 systemd.default_timeout_start_sec=600"
)

// guest is a fresh copy of the built guest, with the payload at /mnt, an empty /dev/vdc and no network card.
type guest struct {
	dir   string // its disks and its console's log
	tpm   string // the state folder of its TPM, if it has one
	qemu  *exec.Cmd
	shell *ssh.Client
}

// newGuest boots a guest that lasts until the test ends.
func newGuest(t testing.TB) (*guest, error) {
	g := &guest{dir: t.TempDir()}
	t.Cleanup(g.cutPower)
	copyDisk := exec.Command("cp", "--reflink=auto", filepath.Join(*guestDir, "disk.img"), g.dir)
	if out, err := copyDisk.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("copy the guest's disk: %w: %s", err, out)
	}
	spare := filepath.Join(g.dir, "spare.img")
	if err := errors.Join(os.WriteFile(spare, nil, 0o600), os.Truncate(spare, 8<<30)); err != nil {
		return nil, err
	}
	return g, g.boot()
}

func (g *guest) boot(options ...string) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	port, err := net.FileConn(ours)
	if err := errors.Join(err, ours.Close()); err != nil {
		return err
	}
	console := filepath.Join(g.dir, "console")
	// With maxcpus=1, QEMU 7.2 leaves out the guest's memory barriers, so virtio can lose an interrupt and SSH stalls.
	g.qemu = exec.Command("nice", "qemu-system-x86_64", "-accel", *accel, "-cpu", "Westmere", "-smp", "1,maxcpus=2", "-m", "3072",
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "file:"+console,
		"-kernel", filepath.Join(*guestDir, "vmlinuz"), "-initrd", filepath.Join(*guestDir, "initrd.img"),
		"-append", kernelOptions+" "+strings.Join(options, " "),
		"-drive", "if=virtio,format=raw,cache=unsafe,discard=unmap,file="+filepath.Join(g.dir, "disk.img"),
		"-drive", "if=virtio,format=raw,readonly=on,file="+*payload,
		"-drive", "if=virtio,format=raw,cache=unsafe,file="+filepath.Join(g.dir, "spare.img"),
		"-device", "virtio-rng", "-device", "virtio-serial",
		"-chardev", "socket,id=port,fd=3", "-device", "virtserialport,chardev=port,name=test")
	g.qemu.ExtraFiles, g.qemu.Stderr = []*os.File{theirs}, os.Stderr
	if g.tpm != "" {
		control, err := startTPM(g.tpm)
		if err != nil {
			return err
		}
		defer control.Close()
		g.qemu.ExtraFiles = append(g.qemu.ExtraFiles, control)
		g.qemu.Args = append(g.qemu.Args, "-chardev", "socket,id=tpm,fd=4", "-tpmdev", "emulator,id=tpm,chardev=tpm", "-device", "tpm-tis,tpmdev=tpm")
	}
	g.qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := errors.Join(g.qemu.Start(), theirs.Close()); err != nil {
		return err
	}
	timeout := time.AfterFunc(bootPatience, func() { _ = port.Close() })
	defer timeout.Stop()
	conn, channels, requests, err := ssh.NewClientConn(port, "guest", &ssh.ClientConfig{
		User: "root", HostKeyCallback: ssh.InsecureIgnoreHostKey(), // Only this QEMU has the other end.
	})
	if err != nil {
		output, _ := os.ReadFile(console)
		return fmt.Errorf("boot the guest: %w\n%s", err, output)
	}
	g.shell = ssh.NewClient(conn, channels, requests)
	return nil
}

func socketPair() (a, b *os.File, _ error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket"), nil
}

// startTPM runs swtpm on the state in dir, and returns its control socket. It ends when that is closed.
func startTPM(dir string) (*os.File, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	swtpm := exec.Command("swtpm", "socket", "--tpm2", "--tpmstate", "dir="+dir, "--ctrl", "type=unixio,clientfd=3", "--terminate")
	swtpm.ExtraFiles, swtpm.Stderr = []*os.File{theirs}, os.Stderr
	swtpm.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := errors.Join(os.MkdirAll(dir, 0o700), swtpm.Start()); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	go func() { _ = swtpm.Wait() }()
	return ours, nil
}

// run runs a bash command as root. If the command fails, the error is an *ssh.ExitError.
func (g *guest) run(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	session, err := g.shell.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { _ = g.shell.Close() })()
	session.Stdin, session.Stdout, session.Stderr = stdin, stdout, stderr
	err = session.Run(". /mnt/src/test/vm/helpers.bash; " + command)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// cutPower ends QEMU at once. What the guest had not handed to its disk is lost.
func (g *guest) cutPower() {
	if g.qemu != nil && g.qemu.Process != nil {
		_ = g.qemu.Process.Kill()
		_ = g.qemu.Wait()
	}
	if g.shell != nil {
		_ = g.shell.Close()
	}
}

// shutDown lets systemd stop everything in order.
func (g *guest) shutDown(ctx context.Context) error {
	_ = g.run(ctx, "systemctl --no-block poweroff", nil, nil, nil) // The connection may end first.
	defer context.AfterFunc(ctx, func() { _ = g.qemu.Process.Kill() })()
	return errors.Join(g.qemu.Wait(), ctx.Err())
}
