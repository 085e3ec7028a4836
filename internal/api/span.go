package api

import (
	"time"

	"github.com/xhit/go-str2duration/v2"
)

// ParseSpan reads a length of time, as in 90m, 1d12h or 2w. It is never negative.
func ParseSpan(text string) (span time.Duration, ok bool) {
	span, err := str2duration.ParseDuration(text)
	return span, err == nil && span >= 0
}
