package forkctl

// NewerPrograms names those of Docker's programs that a restart of the repo would replace.
func (r *Repo) NewerPrograms() []string {
	if l := r.running(); l != nil {
		return l.cell.NewerPrograms()
	}
	return nil
}
