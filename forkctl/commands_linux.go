package forkctl

import (
	"fmt"
	"path/filepath"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/forkctl/transcript"
	"bulkhead/proxy"
)

const transcriptsDir = "commands"

func (v *Review) transcriptFile() string {
	return filepath.Join(v.repo.m.config.Root, transcriptsDir, v.repo.record.GUID)
}

// Commands returns what was run in a fork since its starting point was taken. A reset does not erase it.
func (v *Review) Commands() (commands []transcript.Command, complete bool, err error) {
	err = v.repo.image.WithKey(func(key []byte) error {
		commands, complete, err = transcript.File{Path: v.transcriptFile(), ImageKey: key}.Read()
		return err
	})
	return commands, complete, err
}

// noteCommand keeps nothing of a grand.
func (v *Review) noteCommand(command transcript.Command) error {
	if record := v.repo.Record(); record.Kind.IsGrand() || record.Unprepared {
		return nil
	}
	err := v.repo.image.WithKey(func(key []byte) error {
		return transcript.File{Path: v.transcriptFile(), ImageKey: key}.Append(command)
	})
	if err != nil {
		return fmt.Errorf("a command that cannot be recorded is refused: %w", err)
	}
	return nil
}

func (v *Review) noteShell(argv []string) error {
	line := shellescape.QuoteCommand(argv)
	if len(argv) == 4 && slices.Equal(argv[:3], []string{"bash", "-c", "--"}) {
		line = argv[3]
	}
	return v.noteCommand(transcript.Command{Kind: "shell", Line: line})
}

func (v *Review) noteDockerCommand(change proxy.Change) error {
	command := transcript.Command{Line: shellescape.QuoteCommand(change.Command)}
	switch change.Operation {
	case "ContainerExec":
		command.Kind, command.In = "exec", change.Target
	case "ContainerCreate":
		command.Kind, command.In = "container", change.Image
	default:
		return nil
	}
	return v.noteCommand(command)
}
