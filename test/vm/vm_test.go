// Package vm runs tests in a Debian guest under QEMU, for what needs a whole machine: dm-crypt,
// systemd, cgroup v2, AppArmor, packages and reboots. `make test-vm` builds the guest and the payload.
package vm

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"
)

var (
	guestDir = flag.String("guest", "", "the folder that build-guest.sh prints")
	payload  = flag.String("payload", "", "the disk that build-payload.sh makes")
	accel    = flag.String("accel", "tcg", "QEMU's accelerator")
	verbose  = flag.Bool("transcript", false, "log every command's output, and not only that of a failure")
)

const (
	commandPatience = 30 * time.Minute
	suitePatience   = 3 * time.Hour
)

// TestGuest runs each script in testdata on a fresh guest. Beside testscript's own commands:
//
//	[!] run COMMAND     run a bash command in the guest, as root, with the functions of helpers.bash
//	eventually COMMAND  repeat it until it succeeds
//	capture VAR         set VAR to the last stdout, trimmed
//	put FILE PATH       copy one of the script's files into the guest
//	suite PKG [REGEXP]  run a package's Go tests in the guest; none may be skipped unexpectedly
//	reboot [OPTION]     shut down in order, and boot, with one more option for the kernel
//	tpm NAME            from the next boot on, have the emulated TPM of that name
//	powercut            kill QEMU, and boot
func TestGuest(t *testing.T) {
	if *guestDir == "" {
		t.Skip("needs a guest: make test-vm")
	}
	testscript.RunT(oneAtATime{t}, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) (err error) {
			env.Values[guestKey{}], err = newGuest(env.T().(oneAtATime).T)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"run":        runCmd,
			"eventually": plain(1, 1, eventually),
			"capture":    plain(1, 1, capture),
			"put":        plain(2, 2, put),
			"suite":      plain(1, 2, suite),
			"reboot":     plain(0, 1, reboot),
			"tpm":        plain(1, 1, tpm),
			"powercut":   plain(0, 0, powercut),
		},
	})
}

// oneAtATime keeps scripts from running in parallel, since each guest takes every core it can get.
type oneAtATime struct{ *testing.T }

func (oneAtATime) Parallel()     {}
func (oneAtATime) Verbose() bool { return *verbose }
func (t oneAtATime) Run(name string, f func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { f(oneAtATime{t}) })
}

type guestKey struct{}

func guestOf(ts *testscript.TestScript) *guest { return ts.Value(guestKey{}).(*guest) }

// plain adapts a command that cannot be negated.
func plain(least, most int, cmd func(*testscript.TestScript, []string) error) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least || len(args) > most {
			ts.Fatalf("takes %d to %d arguments, and no !", least, most)
		}
		if err := cmd(ts, args); err != nil {
			fail(ts, err)
		}
	}
}

func fail(ts *testscript.TestScript, err error) {
	_ = runFor(ts, time.Minute, "echo; echo journal:; journalctl -b --no-pager -n 60")
	ts.Fatalf("%v", err)
}

func runFor(ts *testscript.TestScript, patience time.Duration, command string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	fmt.Printf("%s %.100s\n", time.Now().Format(time.TimeOnly), command) // The script's own log comes only at its end.
	return guestOf(ts).run(ctx, command, nil, ts.Stdout(), ts.Stderr())
}

func runCmd(ts *testscript.TestScript, negated bool, args []string) {
	err := runFor(ts, commandPatience, strings.Join(args, " "))
	_, exited := errors.AsType[*ssh.ExitError](err)
	switch {
	case negated && err == nil:
		fail(ts, errors.New("the command succeeded"))
	case err != nil && (!negated || !exited):
		fail(ts, err)
	}
}

func eventually(ts *testscript.TestScript, args []string) error {
	return runFor(ts, commandPatience, "attempt() { "+args[0]+"; }; eventually attempt")
}

func capture(ts *testscript.TestScript, args []string) error {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
	return nil
}

func put(ts *testscript.TestScript, args []string) error {
	content := strings.NewReader(ts.ReadFile(args[0]))
	return guestOf(ts).run(context.Background(), "install -D /dev/stdin "+args[1], content, nil, ts.Stderr())
}

func suite(ts *testscript.TestScript, args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), suitePatience)
	defer cancel()
	return guestOf(ts).run(ctx, "/mnt/src/test/vm/run-suite.sh '"+strings.Join(args, "' '")+"'", nil, os.Stdout, os.Stdout)
}

func tpm(ts *testscript.TestScript, args []string) error {
	guestOf(ts).tpm = ts.MkAbs("tpm-" + args[0])
	return nil
}

func reboot(ts *testscript.TestScript, args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), commandPatience)
	defer cancel()
	if err := guestOf(ts).shutDown(ctx); err != nil {
		return err
	}
	return powercut(ts, args)
}

func powercut(ts *testscript.TestScript, kernelOptions []string) error {
	guestOf(ts).cutPower()
	if err := guestOf(ts).boot(kernelOptions...); err != nil {
		ts.Fatalf("%v", err)
	}
	return nil
}
