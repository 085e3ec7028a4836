// Package ownership says whom a fork is shared with. The policy in rego/repo/owners.rego enforces it.
package ownership

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// A Principal is "user:UID", "group:GID" or Members.
type Principal string

// Members is everyone who may use Bulkhead.
const Members Principal = "members"

// MembersGroup is the host's group of those who may use Bulkhead.
const MembersGroup = "bulkhead"

// ErrUnknown means that a name is no user's and no group's.
var ErrUnknown = errors.New("is neither a user nor a group of this host")

// Lookup reads a user's or group's name or number. A user is found first, unless the name starts with "group:".
func Lookup(name string) (Principal, error) {
	bare, onlyGroup := strings.CutPrefix(name, "group:")
	bare, onlyUser := strings.CutPrefix(bare, "user:")
	if id, err := strconv.ParseUint(bare, 10, 32); err == nil {
		if onlyGroup {
			return Principal(fmt.Sprint("group:", id)), nil
		}
		return Principal(fmt.Sprint("user:", id)), nil
	}
	if bare == MembersGroup && !onlyUser {
		return Members, nil
	}
	if found, err := user.Lookup(bare); err == nil && !onlyGroup {
		return Principal("user:" + found.Uid), nil
	}
	if found, err := user.LookupGroup(bare); err == nil && !onlyUser {
		return Principal("group:" + found.Gid), nil
	}
	return "", fmt.Errorf("%q %w", name, ErrUnknown)
}

// Name returns a text that Lookup reads back as p.
func (p Principal) Name() string {
	if p == Members {
		return "group:" + MembersGroup
	}
	kind, id, _ := strings.Cut(string(p), ":")
	if kind == "user" {
		return UserName(id)
	}
	if found, err := user.LookupGroupId(id); err == nil && found.Name != MembersGroup {
		return "group:" + found.Name
	}
	return string(p)
}

// UserName returns the name of a uid, or the uid if it has none.
func UserName(uid string) string {
	if found, err := user.LookupId(uid); err == nil {
		return found.Username
	}
	return uid
}

// Ownership is kept with a fork or scratch repo, beside the uid that made it.
type Ownership struct {
	// Key names the SSH key from `machine grant` that made it, if one did.
	Key        string      `json:"key,omitempty"`
	SharedWith []Principal `json:"shared_with,omitempty"`
}

// With returns o, shared with these too.
func (o Ownership) With(principals []Principal) Ownership {
	o.SharedWith = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.SharedWith, principals))))
	return o
}

// Without returns o, no longer shared with these.
func (o Ownership) Without(principals []Principal) Ownership {
	o.SharedWith = slices.DeleteFunc(slices.Clone(o.SharedWith), func(p Principal) bool { return slices.Contains(principals, p) })
	return o
}

// Excess picks what must go so that limit items remain. Each time it takes the
// oldest of the user who has the most, so that nobody can crowd out another's.
func Excess[T any](oldestFirst []T, limit int, owner func(T) uint32) (excess []T) {
	for left := slices.Clone(oldestFirst); len(left) > limit; {
		counts, most := map[uint32]int{}, 0
		for _, item := range left {
			counts[owner(item)]++
			most = max(most, counts[owner(item)])
		}
		i := slices.IndexFunc(left, func(item T) bool { return counts[owner(item)] == most })
		excess = append(excess, left[i])
		left = slices.Delete(left, i, i+1)
	}
	return excess
}
