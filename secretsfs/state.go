package secretsfs

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"bulkhead/internal/reference"
)

// The limits of one repo's secrets.
const (
	MaxFileSize = 1 << 20
	// MaxEnvSize is half of what the kernel takes in one variable, which may hold more than the value.
	MaxEnvSize   = 64 << 10
	maxTotalSize = 16 << 20
	maxKeys      = 1000
)

// ErrBadSecret means that a key or a value cannot be stored. Its text quotes neither.
var ErrBadSecret = errors.New("the secret was not stored")

// Delivery says how a secret reaches a container.
type Delivery string

// The deliveries.
const (
	AsEnv  Delivery = "env"
	AsFile Delivery = "file"
)

// Value is a secret's bytes. It prints as nothing.
type Value []byte

// Format implements fmt.Formatter.
func (Value) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("[secret]")) }

// Secret is one entry of a store.
type Secret struct {
	Mode    Delivery  `json:"mode"`
	Value   Value     `json:"value"`
	Updated time.Time `json:"updated"`
	// Forks get a stand-in, unless one of these four fields is set. They give forks, in order: ForkValue, a random
	// value that is the fork's own secret, an empty value, or Value itself.
	ForkValue   Value `json:"fork_value,omitempty"`
	ForkRandom  bool  `json:"fork_random,omitempty"`
	ForkEmpty   bool  `json:"fork_empty,omitempty"`
	ForkInherit bool  `json:"fork_inherit,omitempty"`
	// Hosts, if set, are the only hosts that get Value, and ForkHosts the only ones that get ForkValue. The cell gets
	// just the reference.
	Hosts     []string `json:"hosts,omitempty"`
	ForkHosts []string `json:"fork_hosts,omitempty"`
	// ForAgent marks the key that an agent was started with. Exclusive has the gateway refuse any other
	// at its Hosts, and Cleartext lets it go over plain HTTP, as it did on the host.
	ForAgent  bool `json:"for_agent,omitempty"`
	Exclusive bool `json:"exclusive,omitempty"`
	Cleartext bool `json:"cleartext,omitempty"`
}

// State is everything that is stored, encrypted, about the secrets of one repo or checkpoint.
type State struct {
	// Salt makes the same value's digest differ between repos. Otherwise whoever
	// may write to one repo could test guesses against the digests of another.
	Salt    string            `json:"salt"`
	Secrets map[string]Secret `json:"secrets"`
	// Withheld are the keys that a fork's ancestors have. Until set, each is delivered as its stand-in, or empty.
	Withheld map[string]Delivery `json:"withheld,omitempty"`
	// StandIns are a fork's. A later entry for a key overrides an earlier one.
	StandIns []StandIn `json:"stand_ins,omitempty"`

	// Masks name the files that are empty in this repo's forks, and KeepLogs gives those its containers' logs.
	Masks    []string `json:"masks,omitempty"`
	KeepLogs bool     `json:"keep_logs,omitempty"`
	// Scrub is what the parent asked for this fork. Nobody can change it afterwards.
	Scrub Scrub `json:"scrub,omitzero"`
	// Accepted are the fingerprints of the findings that a person lets forks have.
	Accepted []string `json:"accepted,omitempty"`
	// GrandAccepted are those of a mirror's Accepted that came from its grand.
	GrandAccepted []string `json:"grand_accepted,omitempty"`
	// Unreplaced are the fingerprints of the findings that this fork got as they were, unaccepted.
	Unreplaced []string `json:"unreplaced,omitempty"`
}

// Scrub says what to remove from a fork before anyone can enter it.
type Scrub struct {
	Masks    []string `json:"masks,omitempty"`
	KeepLogs bool     `json:"keep_logs,omitempty"`
	// Done is set once the fork's image has its stand-ins.
	Done bool `json:"done,omitempty"`
}

// Modes returns every key that the repo's containers can name, the empty ones too.
func (s State) Modes() map[string]Delivery {
	modes := map[string]Delivery{}
	maps.Copy(modes, s.Withheld)
	for key, secret := range s.Secrets {
		modes[key] = secret.Mode
	}
	return modes
}

// Given returns the values that the repo's containers can have. No other value may be searched for in the repo's files,
// because whoever can write those files could use the search to test guesses.
func (s State) Given() map[string][]byte {
	values := map[string][]byte{}
	for key, secret := range s.Secrets {
		if len(secret.Hosts) == 0 && len(secret.Value) > 0 {
			values[key] = secret.Value
		}
	}
	return values
}

// Exportable returns each secret as the repo's containers get it. A value that is only for some hosts stays behind.
func (s State) Exportable() map[string]Secret {
	secrets := map[string]Secret{}
	for key, mode := range s.Modes() {
		if len(s.Secrets[key].Hosts) == 0 {
			secrets[key] = Secret{Mode: mode, Value: s.delivered(key)}
		}
	}
	return secrets
}

// Empty returns the withheld keys that have no value here.
func (s State) Empty() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Withheld)), func(key string) bool {
		isPending := func(entry StandIn) bool { return entry.Key == key && !entry.Chosen }
		return len(s.delivered(key)) > 0 || !s.Scrub.Done && slices.ContainsFunc(s.StandIns, isPending)
	})
}

// CheckForkValues keeps production's values from being handed to forks by mistake. In a fork, the two are often the same.
func (s State) CheckForkValues(isProduction bool) error {
	values := map[string]bool{}
	for _, secret := range s.Secrets {
		values[string(secret.Value)] = true
	}
	for key, secret := range s.Secrets {
		if isProduction && len(secret.ForkValue) > 0 && len(secret.ForkHosts) == 0 && values[string(secret.ForkValue)] {
			return fmt.Errorf("%w: the fork value of %s would be a value that production uses; give forks a test key, or use --fork-inherit if they must have this one", ErrBadSecret, key)
		}
	}
	return nil
}

func (s State) validate() error {
	total := 0
	for key, secret := range s.Secrets {
		if !reference.ValidKey(key) {
			return fmt.Errorf("%w: a key is up to 128 letters, digits and underscores, and starts with no digit", ErrBadSecret)
		}
		if len(secret.Value) == 0 && len(secret.ForkHosts) == 0 { // Production may have no use for a key that its forks need.
			return fmt.Errorf("%w: the value of %s is empty", ErrBadSecret, key)
		}
		for _, value := range []Value{secret.Value, secret.ForkValue} {
			if problem := secret.Mode.Problem(value); problem != "" {
				return fmt.Errorf("%w: %s %s", ErrBadSecret, key, problem)
			}
			total += len(value)
		}
	}
	if total > maxTotalSize || len(s.Modes()) > maxKeys {
		return fmt.Errorf("%w: a repo holds up to %d secrets and %d MiB of them", ErrBadSecret, maxKeys, maxTotalSize>>20)
	}
	return s.validateScopes()
}

// Problem says why a value cannot be delivered this way, or returns "".
func (d Delivery) Problem(value Value) string {
	switch {
	case d != AsEnv && d != AsFile:
		return "needs the mode env or file"
	case len(value) > MaxFileSize:
		return "is over the limit of 1 MiB"
	case d == AsEnv && len(value) > MaxEnvSize:
		return "is over the limit of 64 KiB for an environment variable, and needs --mode file"
	case d == AsEnv && (bytes.IndexByte(value, 0) >= 0 || !utf8.Valid(value)):
		return "is not UTF-8 text, and needs --mode file"
	}
	return ""
}
