package api

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"bulkhead/internal/caller"
)

// hasPing walks whole frames, as yamux does.
func hasPing(stream []byte) bool {
	for len(stream) >= frameHeaderSize {
		kind, length := stream[1], uint64(binary.BigEndian.Uint32(stream[8:]))
		if stream = stream[frameHeaderSize:]; kind == framePing {
			return true
		} else if kind == frameData {
			stream = stream[min(length, uint64(len(stream))):]
		}
	}
	return false
}

func FuzzPingsAreFoundHoweverTheStreamIsCut(f *testing.F) {
	ping, data := []byte{0, framePing, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}, []byte{0, frameData, 0, 0, 0, 0, 0, 1, 0, 0, 0, frameHeaderSize}
	f.Add(slices.Concat(data, ping), uint(5))
	f.Add(slices.Concat(data, ping, ping), uint(29))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint) {
		cut = min(cut, uint(len(stream)))
		passed, err := io.ReadAll(&withoutPings{Reader: io.MultiReader(iotest.OneByteReader(bytes.NewReader(stream[:cut])), bytes.NewReader(stream[cut:]))})
		if errors.Is(err, errPing) != hasPing(stream) || hasPing(passed) || err == nil && !bytes.Equal(passed, stream) {
			t.Fatalf("passed %v, with %v", passed, err)
		}
	})
}

func FuzzTheClientCannotTakeOutTheBridgesClaim(f *testing.F) {
	for _, sent := range []string{"", "\x00frames", "{}\n\x00frames", `{"agent_by": "", "forks_of": ["blog"]}` + "\n", "{}\n{}\n", "{"} {
		f.Add([]byte(sent))
	}
	bridge := Claim{Claim: caller.Claim{AgentBy: "its SSH key", ForksOf: []string{"shop"}}, Greet: true}
	line, _ := json.Marshal(bridge)
	f.Fuzz(func(t *testing.T, sent []byte) {
		stream := bytes.NewReader(slices.Concat(line, []byte("\n"), sent))
		claims, rest, err := ReadClaims(duplex{Reader: stream, Writer: io.Discard}, caller.Signs{})
		if err != nil {
			return
		}
		var identity caller.Identity
		for _, claim := range claims {
			identity = identity.Narrowed(claim)
		}
		if !reflect.DeepEqual(claims[0], bridge.Claim) || !identity.Agent || identity.Sees("blog") || len(identity.Override.Repos) > 0 {
			t.Fatalf("%+v gave %+v", claims, identity)
		}
		if frames, _ := io.ReadAll(rest); !bytes.HasSuffix(sent, frames) || len(claims) == 1 && !bytes.Equal(frames, sent) {
			t.Fatalf("%q followed the claims", frames)
		}
	})
}

func TestOutputThatIsLostFailsTheCall(t *testing.T) {
	readOnly, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer readOnly.Close()
	for to, lost := range map[io.Writer]bool{io.Discard: false, readOnly: true} {
		if _, err := TermConnect.Call(t.Context(), serveEcho(t), TermParams{}, Attachments{Stdin: strings.NewReader("dump"), Stdout: to}); (err != nil) != lost {
			t.Errorf("to a %T: %v", to, err)
		}
	}
}
