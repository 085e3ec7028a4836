package daemon

import (
	"time"

	"github.com/docker/go-units"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

const defaultTTL = 7 * 24 * time.Hour

// size is a number of bytes, written as in "20G".
type size int64

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := parseSize(string(text))
	*s = size(bytes)
	return err
}

func parseSize(text string) (int64, error) {
	const largest = 1 << 60 // The library does not notice an overflow.
	bytes, err := units.RAMInBytes(text)
	if err != nil || bytes < 0 || bytes > largest {
		return 0, fault.Errorf(fault.Usage, "%q is not a size", text).Try("Give a number and a unit, as in --size 20G")
	}
	return bytes, nil
}

// parseTTL returns 0 for "never".
func parseTTL(text string) (time.Duration, error) {
	switch text {
	case "":
		return defaultTTL, nil
	case "never":
		return 0, nil
	}
	const longest = 10 * 365 * 24 * time.Hour
	ttl, ok := api.ParseSpan(text)
	if !ok || ttl == 0 || ttl > longest {
		return 0, fault.Errorf(fault.Usage, "%q is not a time to live", text).Try("Write it as in --ttl 90m, 12h, 30d or never")
	}
	return ttl, nil
}
