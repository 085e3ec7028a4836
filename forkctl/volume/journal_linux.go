package volume

// From linux/ext4.h. The request holds up changes to the filesystem's metadata until those that were
// made before are in place. Where it fails, as before Linux 5.13, only a saving is lost.
const (
	ext4Checkpoint    = 0x4004662b
	checkpointDiscard = 1
)

func checkpointJournal(at string, flags uint32) {
	_ = withFile(at, func(fd int) error { return ioctl(fd, ext4Checkpoint, &flags) })
}

// SettleJournal checkpoints the journal of a mounted image, so that its next clone does not have to replay it. ext4
// leaves up to a third of the journal pending, and a clone would read and write all of that again.
func (p *Pool) SettleJournal(id, at string) error {
	if mounted, err := p.IsMounted(id, at); !mounted {
		return err
	}
	if err := p.flush(at); err != nil { // This holds up nothing, and leaves little to wait for.
		return p.explainNoSpace(err)
	}
	checkpointJournal(at, 0)
	return nil
}

// EmptyJournal gives the pool back what the journal of a mounted image has written.
func (p *Pool) EmptyJournal(id, at string) {
	if mounted, _ := p.IsMounted(id, at); mounted {
		checkpointJournal(at, checkpointDiscard)
	}
}
