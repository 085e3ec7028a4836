package api

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"bulkhead/internal/caller"
	"bulkhead/internal/fault"
)

// A connection that comes over SSH begins with lines of JSON, one Claim from
// the bridge on the server and one from the client. yamux's frames never begin with "{".
const (
	maxClaims    = 2
	maxLineBytes = 64 << 10
)

// Release is this program's version, which the linker sets.
var Release = "devel"

// Claim is what a client or a bridge says of a caller. It can only narrow their rights.
type Claim struct {
	caller.Claim
	// Greet asks for a Greeting.
	Greet bool `json:"greet,omitempty"`
}

// Greeting tells a remote client whom it has reached, or why it has not.
type Greeting struct {
	Release string `json:"bulkhead"`
	Version int    `json:"version"`
	// Signs are what the client should know an agent by.
	Signs caller.Signs `json:"signs"`
	Error *fault.Error `json:"error,omitempty"`
}

// ReadClaims takes the claims that a connection begins with, if any, and
// returns what follows them.
func ReadClaims(conn io.ReadWriter, signs caller.Signs) (claims []caller.Claim, rest io.Reader, err error) {
	reader := bufio.NewReaderSize(conn, maxLineBytes)
	for {
		first, err := reader.Peek(1)
		if err != nil || first[0] != '{' {
			return claims, reader, err
		}
		if len(claims) == maxClaims {
			return nil, nil, errors.New("too many claims")
		}
		var claim Claim
		line, err := reader.ReadSlice('\n')
		if err == nil {
			err = json.Unmarshal(line, &claim)
		}
		if err == nil && claim.Greet {
			err = json.NewEncoder(conn).Encode(Greeting{Release: Release, Version: Version, Signs: signs})
		}
		if err != nil {
			return nil, nil, fmt.Errorf("read a claim: %w", err)
		}
		claims = append(claims, claim.Claim)
	}
}
