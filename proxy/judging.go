package proxy

// Decoding and evaluating a large body takes much memory, so the process limits how many it handles at once. Grands
// have separate slots.
var (
	largeOfGrands = make(chan struct{}, 2)
	largeOfOthers = make(chan struct{}, 2)
)

// judgingSlot is the slot that a large request holds. The zero value holds none.
type judgingSlot struct{ held chan struct{} }

func (s *judgingSlot) take(repo Repo) {
	if s.held = largeOfOthers; repo.Kind == "grand" {
		s.held = largeOfGrands
	}
	s.held <- struct{}{}
}

func (s *judgingSlot) release() {
	if s.held != nil {
		<-s.held
		s.held = nil
	}
}

// pause frees the slot during a wait for the daemon, which may be frozen.
func (s *judgingSlot) pause() (resume func()) {
	slots := s.held
	if slots == nil {
		return func() {}
	}
	s.release()
	return func() {
		slots <- struct{}{}
		s.held = slots
	}
}
