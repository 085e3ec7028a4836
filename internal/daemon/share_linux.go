package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"bulkhead/forkctl/catalog"
	"bulkhead/forkctl/ownership"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

func shareRepo(_ context.Context, r *request, p api.ShareParams) (api.Repo, error) {
	record := r.repo.Record()
	if record.Kind.IsGrand() {
		return api.Repo{}, fault.Errorf(fault.Usage, "%s is not a fork or a scratch repo, and has no owner", p.Name).
			Try("Every member can fork it", "bulkhead", "repo", "fork", "--parent", p.Name, "--tag", "work")
	}
	var principals []ownership.Principal
	for _, name := range p.With {
		principal, err := ownership.Lookup(name)
		if err != nil {
			return api.Repo{}, fault.Errorf(fault.Usage, "%v", err).Try("Check the name, or give its number, as 1001 or group:1001")
		}
		if p.Remove && !slices.Contains(record.Owners().SharedWith, principal) {
			return api.Repo{}, fault.Errorf(fault.NotFound, "%s is not shared with %s, but with %s",
				p.Name, principal.Name(), cmp.Or(strings.Join(sharedWith(record), ", "), "nobody")).Try("Name one of those")
		}
		principals = append(principals, principal)
	}
	err := r.repo.Entry.Share(func(o ownership.Ownership) ownership.Ownership {
		if p.Remove {
			return o.Without(principals)
		}
		return o.With(principals)
	})
	if err == nil && record.Private && !p.Remove {
		r.Warn(p.Name + " is private or holds your agent's login, so they can inspect and fork it, but not enter it")
	}
	return describe(r.repo), err
}

// ownerOf is empty for a grand.
func ownerOf(record catalog.Repo) string {
	if record.Kind.IsGrand() {
		return ""
	}
	owner := ownership.UserName(fmt.Sprint(record.CreatedBy))
	if key := record.Owners().Key; key != "" {
		owner += " (SSH key " + key + ")"
	}
	return owner
}

func sharedWith(record catalog.Repo) (names []string) {
	for _, principal := range record.Owners().SharedWith {
		names = append(names, principal.Name())
	}
	return names
}
