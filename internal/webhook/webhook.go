// Package webhook posts messages as {"text": …}, which the incoming webhooks of chat services take.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"golang.org/x/time/rate"
)

const (
	maxQueued = 1024
	// maxText is below Discord's limit, which is the lowest.
	maxText  = 1800
	attempts = 8
)

// URL is where messages go. It is a credential, so no error quotes it.
type URL string

// UnmarshalText takes http and https.
func (u *URL) UnmarshalText(text []byte) error {
	if parsed, err := url.Parse(string(text)); err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return errors.New("a webhook's url must begin with https:// or http://")
	}
	*u = URL(text)
	return nil
}

// Sender posts in order, in the background. A nil Sender sends nothing.
type Sender struct {
	url    URL
	from   string
	queue  chan message
	client http.Client
}

type message struct {
	text      string
	delivered func()
}

// Start returns a Sender that runs until ctx ends, or nil without a URL. Each message names its origin as from.
func Start(ctx context.Context, to URL, from string) *Sender {
	if to == "" {
		return nil
	}
	s := &Sender{url: to, from: from, queue: make(chan message, maxQueued), client: http.Client{
		Timeout:       10 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	go s.run(ctx)
	return s
}

// Send queues a message. It calls delivered, unless that is nil, once the service has accepted it.
func (s *Sender) Send(text string, delivered func()) {
	if s == nil {
		return
	}
	select {
	case s.queue <- message{text, delivered}:
	default:
		slog.Error("the webhook is too far behind, and misses a message")
	}
}

func (s *Sender) run(ctx context.Context) {
	pace := rate.NewLimiter(1, 5) // Slack takes one message a second.
	for pace.Wait(ctx) == nil {
		select {
		case m := <-s.queue:
			s.deliver(ctx, m)
		case <-ctx.Done():
		}
	}
}

// deliver tries for about two minutes.
func (s *Sender) deliver(ctx context.Context, m message) {
	body, _ := json.Marshal(map[string]string{"text": "Bulkhead on " + s.from + "\n" + Quote(m.text)}) // Strings always encode.
	for attempt := range attempts {
		err := s.post(ctx, body)
		if err == nil {
			if m.delivered != nil {
				m.delivered()
			}
			return
		}
		slog.Error("post to the webhook", "attempt", attempt+1, "error", err)
		select {
		case <-time.After(time.Second / 2 << attempt):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sender) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(s.url), bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // The *url.Error around it quotes the URL.
	}
	response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return nil
}

// markup is what ends a code block, or makes a mention or a link inside one.
var markup = strings.NewReplacer("`", "'", "<", "‹", ">", "›", "&", "＆", "@", "＠", "://", ":⁄⁄")

// Quote returns text as a code block, in which nothing acts as markup.
func Quote(text string) string {
	text = strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
	return fmt.Sprintf("```\n%.*s\n```", maxText, markup.Replace(text))
}
