package tenant

import (
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"bulkhead/proxy/body"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

const (
	// pullLabel is on an empty volume that records a privatePull for the next proxy, as "TENANT NAME...".
	pullLabel = "bulkhead.private-pull"
	// sharedLabel is on the same volume, and has the pull's shared images.
	sharedLabel = "bulkhead.shared-before"
	// abandonAfter is when a recorded pull that has brought no image is taken to have failed.
	abandonAfter = 24 * time.Hour
)

// A privatePull keeps an image private from before the daemon has it until it has its marker tags.
type privatePull struct {
	tenant string
	names  []string
	volume string
	// shared has the hashed ids of the images that all tenants saw before. A private copy does not hide one.
	shared []string
}

func (p *privatePull) wasShared(id string) bool { return slices.Contains(p.shared, shortHash(id)) }

// privatePuller keeps the images that one request pulls with a login from other tenants.
type privatePuller struct {
	scope    *Scope
	unmarked []*privatePull
}

// hasUnmarked is false for a nil puller.
func (p *privatePuller) hasUnmarked() bool { return p != nil && len(p.unmarked) > 0 }

func (p *privatePuller) beginPrivatePull(names ...string) error {
	var images []lookup.Details
	if err := p.scope.Daemon.Get("/images/json", nil, &images); err != nil {
		return err
	}
	volume := "bulkhead-pull-" + strings.ToLower(rand.Text())
	pull := &privatePull{tenant: p.scope.Tenant, names: names, volume: volume}
	nobody := Scope{Ledger: p.scope.Ledger}
	for _, image := range images {
		if nobody.isShared(image.Object(route.Image)) {
			pull.shared = append(pull.shared, shortHash(image.ID))
		}
	}
	record := body.VolumeCreate{Name: pull.volume, Labels: map[string]string{
		pullLabel: p.scope.Tenant + " " + strings.Join(names, " "), sharedLabel: strings.Join(pull.shared, " "),
	}}
	if err := p.scope.Daemon.Post("/volumes/create", record, nil); err != nil {
		return err
	}
	p.scope.Ledger.addPull(pull)
	p.unmarked = append(p.unmarked, pull)
	return nil
}

// ResumePulls takes over the private pulls that an earlier proxy did not finish. No image may be shown until it has succeeded.
func (s *Scope) ResumePulls() error {
	if s.Ledger.resumed.Load() {
		return nil
	}
	var list struct {
		Volumes []struct {
			Name, CreatedAt string
			Labels          map[string]string
		}
	}
	if err := s.Daemon.Get("/volumes", url.Values{"filters": {`{"label":{"` + pullLabel + `":true}}`}}, &list); err != nil {
		return err
	}
	abandoned := map[*privatePull]bool{}
	for _, volume := range list.Volumes {
		fields := strings.Fields(volume.Labels[pullLabel])
		if len(fields) < 2 || volume.Labels[OwnerLabel] != "" { // A tenant can give its own volume any label.
			continue
		}
		pull := &privatePull{tenant: fields[0], names: fields[1:], volume: volume.Name, shared: strings.Fields(volume.Labels[sharedLabel])}
		if created, err := time.Parse(time.RFC3339, volume.CreatedAt); s.Ledger.addPull(pull) {
			abandoned[pull] = err == nil && time.Since(created) > abandonAfter
		}
	}
	s.Ledger.resumed.Store(true)
	marker := privatePuller{scope: s}
	for pull, ended := range abandoned {
		_ = marker.mark(pull, ended) // What fails stays private through the ledger.
	}
	return nil
}

// markPulled sets the markers of this request's pulls.
func (p *privatePuller) markPulled(ended bool) (err error) {
	if !p.hasUnmarked() {
		return nil
	}
	aside, done := p.scope.aside()
	defer done()
	marker := privatePuller{scope: aside}
	for _, pull := range p.unmarked {
		err = errors.Join(err, marker.mark(pull, ended))
	}
	if err == nil {
		p.unmarked = nil
	}
	return err
}

// mark moves a pull's facts into marker tags. A pull without an image stays in the ledger
// unless it is known to have ended, since the daemon may yet complete it.
func (p *privatePuller) mark(pull *privatePull, ended bool) error {
	var linger time.Duration
	for _, name := range pull.names {
		image, err := p.scope.Daemon.Find(route.Image, name)
		if lookup.IsMissing(err) {
			continue
		} else if err != nil {
			return err
		}
		ended = ended || strings.Contains(name, "@") // A tag may still be on the image that the pull replaces.
		if image.Labels[ImageOwnerLabel] != "" || pull.wasShared(image.ID) {
			continue
		}
		access, admission := p.scope.Ledger.accessTo(image), admissionTo(name, pull.tenant)
		if !access.trusts(admission.registry) {
			if len(access.marked) == 0 { // Two registries claim it at once, so it stays closed to both.
				return nil
			}
			continue
		}
		marker := url.Values{"repo": {admission.marker()}, "tag": {strings.TrimPrefix(image.ID, "sha256:")}}
		if err := p.scope.Daemon.Act("/images/"+image.ID+"/tag", marker, nil); err != nil {
			return err
		}
		linger = lookup.CallLimit // Another request may have read the image just before it got the marker.
	}
	if !ended {
		return nil
	}
	time.AfterFunc(linger, func() { p.scope.Ledger.removePull(pull) })
	remove := relay.Message{Method: http.MethodDelete, Target: request.Target(p.scope.Daemon.Version, "/volumes/"+pull.volume, nil)}
	if err := p.scope.Daemon.Call(&remove, nil); !lookup.IsMissing(err) {
		return err
	}
	return nil
}

// markingBody sets the markers before the client sees the end of its pull.
type markingBody struct {
	io.ReadCloser
	pulls *privatePuller
}

func (b markingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		if err := b.pulls.markPulled(true); err != nil {
			return n, err
		}
	}
	return n, err
}

// privatePulls returns a slice that nobody changes.
func (l *Ledger) privatePulls() []*privatePull {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pulls
}

// addPull reports whether the pull is new.
func (l *Ledger) addPull(pull *privatePull) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.pulls, func(other *privatePull) bool { return other.volume == pull.volume }) {
		return false
	}
	l.pulls = append(slices.Clip(l.pulls), pull)
	return true
}

func (l *Ledger) removePull(pull *privatePull) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pulls = slices.DeleteFunc(slices.Clone(l.pulls), func(other *privatePull) bool { return other == pull })
}
