package forkctl

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/forkctl/transcript"
	"bulkhead/proxy"
)

const transcriptsDir = "commands"

func (r *Repo) transcriptFile() string { return filepath.Join(r.m.config.Root, transcriptsDir, r.guid) }

func (r *Repo) removeTranscript() error { return os.RemoveAll(r.transcriptFile()) }

// Commands returns what was run in a fork since its starting point was taken. A reset does not erase it.
func (r *Repo) Commands() (commands []transcript.Command, complete bool, err error) {
	err = r.withKey(func(key []byte) error {
		commands, complete, err = transcript.File{Path: r.transcriptFile(), ImageKey: key}.Read()
		return err
	})
	return commands, complete, err
}

// noteCommand keeps nothing of a grand.
func (r *Repo) noteCommand(command transcript.Command) error {
	if record := r.Record(); record.Kind.IsGrand() || record.Unprepared {
		return nil
	}
	err := r.withKey(func(key []byte) error {
		return transcript.File{Path: r.transcriptFile(), ImageKey: key}.Append(command)
	})
	if err != nil {
		return fmt.Errorf("a command that cannot be recorded is refused: %w", err)
	}
	return nil
}

func (r *Repo) noteShell(argv []string) error {
	line := shellescape.QuoteCommand(argv)
	if len(argv) == 4 && slices.Equal(argv[:3], []string{"bash", "-c", "--"}) {
		line = argv[3]
	}
	return r.noteCommand(transcript.Command{Kind: "shell", Line: line})
}

func (r *Repo) noteDockerCommand(change proxy.Change) error {
	command := transcript.Command{Line: shellescape.QuoteCommand(change.Command)}
	switch change.Operation {
	case "ContainerExec":
		command.Kind, command.In = "exec", change.Target
	case "ContainerCreate":
		command.Kind, command.In = "container", change.Image
	default:
		return nil
	}
	return r.noteCommand(command)
}
