package approval

import (
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"bulkhead/internal/audit"
	"bulkhead/policy"
)

const nobody = 65534

// Viewer is whoever reads or answers requests.
type Viewer struct {
	audit.Caller
	Admin bool
	// Sees, if set, says which repos they may know of.
	Sees func(repo string) bool
}

func (v Viewer) isAdmin() bool { return v.Admin && !v.Agent }

// sees holds for an administrator, and for the asker's own user. An agent does not see its user's requests.
func (v Viewer) sees(r *request) bool {
	return (v.Sees == nil || v.Sees(r.Repo)) && (v.isAdmin() || v.UID == r.user() && (r.Asker.Agent || !v.Agent))
}

func (v Viewer) name() string { return userName(v.UID, personBehind(v.UID, v.PID)) }

// user is the asker's own user.
func (r *request) user() uint32 {
	if r.Asker.UID == nobody {
		return r.Person
	}
	return r.Asker.UID
}

func (r *request) needs(approver policy.Approver) bool {
	return slices.ContainsFunc(r.Asks, func(ask policy.Ask) bool { return ask.Approver == approver })
}

// approver describes who may grant all of a request's asks.
func (r *request) approver() string {
	switch {
	case r.needs(policy.OtherAdmin):
		return "an administrator other than " + r.Asker.User
	case r.needs(policy.Admin):
		return "an administrator"
	default:
		return r.Asker.User + " or an administrator"
	}
}

func (v Viewer) mayGrant(r *request) bool {
	isAsker := v.UID == r.Asker.UID || personBehind(v.UID, v.PID) == r.Person
	switch {
	case v.Agent:
		return false
	case r.needs(policy.OtherAdmin):
		return v.isAdmin() && !isAsker
	case r.needs(policy.Admin):
		return v.isAdmin()
	default:
		return v.isAdmin() || v.UID == r.user()
	}
}

// personBehind looks through sudo: for root, it returns the user who logged in, if the kernel knows one.
func personBehind(uid uint32, pid int32) uint32 {
	if uid != 0 {
		return uid
	}
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/loginuid", pid)) // Without it, root is root.
	if login, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32); err == nil && login != math.MaxUint32 {
		return uint32(login)
	}
	return uid
}

func userName(uid, person uint32) string {
	name := "uid " + strconv.FormatUint(uint64(person), 10)
	if account, err := user.LookupId(name[len("uid "):]); err == nil {
		name = account.Username
	}
	if uid == 0 && person != 0 {
		name += " as root"
	}
	return name
}
