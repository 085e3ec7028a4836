package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
	"bulkhead/internal/reference"
)

// fromInput as a flag's value stands for standard input.
const fromInput = "-"

// secretFlag tells an empty value from none, and never prints it.
type secretFlag struct {
	text  string
	given bool
}

func (f *secretFlag) String() string { return "" }
func (f *secretFlag) Type() string   { return "string" }

func (f *secretFlag) Set(text string) error {
	f.text, f.given = text, true
	return nil
}

// secretFlags are the flags that travel on a call's input instead of in its parameters.
type secretFlags struct {
	*session
	value, current, forkValue secretFlag
	// mustAsk is set if there was no --value.
	mustAsk bool
	// piped is set once standard input has been used up.
	piped bool
}

func (f *secretFlags) attach(ctx context.Context, key string) (with api.Attachments, err error) {
	if !reference.ValidKey(key) { // Not quoted, and not sent to be audited: it may be the value.
		return with, fault.Errorf(fault.Usage, "--key is not a valid name").Try("Use up to 128 letters, digits and underscores, and start with no digit")
	}
	if f.mustAsk && !term.IsTerminal(int(os.Stdin.Fd())) {
		return with, fault.Errorf(fault.Usage, "there is no terminal to ask for the value").Try("Pipe it in, and add --value -")
	}
	var input api.SecretInput
	for _, wanted := range []struct {
		flag   secretFlag
		prompt string
		into   **api.SecretValue
	}{
		{f.current, "Present value of ", &input.Current},
		{f.value, "New value of ", &input.Value},
		{f.forkValue, "Fork value of ", &input.ForkValue},
	} {
		if *wanted.into, err = f.read(ctx, wanted.flag, wanted.prompt+key); err != nil {
			return with, err
		}
	}
	encoded, err := json.Marshal(input)
	with = f.attachments()
	with.Stdin = bytes.NewReader(encoded)
	return with, err
}

func (f *secretFlags) read(ctx context.Context, flag secretFlag, prompt string) (*api.SecretValue, error) {
	switch {
	case !flag.given:
		return nil, nil
	case flag.text != fromInput:
		return &api.SecretValue{Bytes: []byte(flag.text)}, nil
	case term.IsTerminal(int(os.Stdin.Fd())):
		typed, err := askHidden(ctx, prompt)
		return &api.SecretValue{Bytes: typed}, err
	case f.piped:
		return nil, fault.Errorf(fault.Usage, "standard input can carry only one value").Try("Use a terminal, which asks for each, or give the others in their flags")
	}
	f.piped = true
	content, err := untilCancelled(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, api.MaxSecretSize+1)) })
	if len(content) > api.MaxSecretSize {
		return nil, fault.Errorf(fault.Usage, "the value is over the limit of 1 MiB").Try("Keep the file in the repo encrypted, and store its key instead")
	}
	return &api.SecretValue{Bytes: content, Piped: true}, err
}

// askHidden reads one line without echo.
func askHidden(ctx context.Context, prompt string) ([]byte, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	defer term.Restore(fd, before) //nolint:errcheck // The terminal may be gone.
	fmt.Fprint(os.Stderr, prompt+": ")
	defer fmt.Fprintln(os.Stderr)
	return untilCancelled(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
}

func untilCancelled(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var content []byte
	done := make(chan error, 1)
	go func() {
		var err error
		content, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return content, err
	case <-ctx.Done():
		return nil, fault.Errorf(fault.Cancelled, "cancelled")
	}
}
