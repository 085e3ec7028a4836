package forkctl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/internal/transcript"
	"bulkhead/isolate"
	"bulkhead/secretsfs"
)

const transcriptsDir = "commands"

// Transcript is one of a fork's records, by the end of its file's name. There are two, so that
// the many programs of a build cannot crowd out the commands.
type Transcript string

// The transcripts.
const (
	Commands Transcript = ""
	Programs Transcript = ".programs"
)

func (v *Review) transcriptPath(of Transcript) string {
	return filepath.Join(v.repo.m.config.Root, transcriptsDir, v.repo.record.GUID+string(of))
}

func (v *Review) removeTranscripts() error {
	return errors.Join(os.RemoveAll(v.transcriptPath(Commands)), os.RemoveAll(v.transcriptPath(Programs)))
}

func (v *Review) transcript(of Transcript) (file transcript.File, err error) {
	err = v.repo.image.WithKey(func(key []byte) error {
		file, err = transcript.At(v.transcriptPath(of), key)
		return err
	})
	return file, err
}

// Read returns what was run in a grand, or in a fork since its starting point was taken. A reset does not erase it.
func (v *Review) Read(of Transcript) (commands []transcript.Command, complete bool, _ error) {
	file, err := v.transcript(of)
	if err != nil {
		return nil, false, err
	}
	return file.Read()
}

func (v *Review) noteCommand(command transcript.Command) error {
	if v.repo.Record().Unprepared {
		return nil
	}
	file, err := v.transcript(Commands)
	if file.KeepsNewest = v.repo.record.IsGrand(); err == nil {
		err = file.Append(command)
	} else if v.repo.record.IsGrand() && errors.Is(err, secretsfs.ErrLocked) { // Production stays usable while the host key is locked.
		err = transcript.File{Path: v.transcriptPath(Commands)}.MarkGap()
	}
	if err != nil {
		return fmt.Errorf("a command that cannot be recorded is refused: %w", err)
	}
	return nil
}

// noteShell records a sandbox's command, and has a fork's sandbox record the programs that it starts.
func (v *Review) noteShell(spec *isolate.SandboxSpec) error {
	if v.repo.Record().Unprepared || spec.Internal {
		return nil
	}
	if !v.repo.record.IsGrand() {
		programs, err := v.transcript(Programs)
		if err != nil {
			return err
		}
		spec.Programs = &programs
	}
	line := shellescape.QuoteCommand(spec.Argv)
	if len(spec.Argv) == 4 && slices.Equal(spec.Argv[:3], []string{"bash", "-c", "--"}) {
		line = spec.Argv[3]
	} else if len(spec.Argv) > 2 && slices.Equal(spec.Argv[:2], []string{"env", "--"}) {
		line = shellescape.QuoteCommand(spec.Argv[2:])
	}
	return v.noteCommand(transcript.Command{Kind: "shell", Line: line})
}
