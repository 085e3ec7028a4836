package audit

import (
	"cmp"
	"context"
	"io"
	"os/user"
	"slices"
	"strconv"
	"time"

	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// Show does the work of `audit log`, for the daemon's log and a stand-alone proxy's alike. It writes a record a line.
func Show(ctx context.Context, path string, p api.AuditParams, w io.Writer) error {
	filter := Filter{Repo: p.Repo, Verdict: Verdict(p.Verdict), Caller: parseCaller(p.Caller), After: uint64(p.After)}
	if !slices.Contains([]Verdict{"", Allowed, Denied, WouldDeny, Failed}, filter.Verdict) {
		return fault.Errorf(fault.Usage, "%q is not a verdict", p.Verdict).Try("Use allowed, denied, would-deny or failed")
	}
	var sinceErr, untilErr error
	filter.Since, sinceErr = parseTime(p.Since)
	filter.Until, untilErr = parseTime(p.Until)
	if err := cmp.Or(sinceErr, untilErr, checkResumable(ctx, path, p.After)); err != nil {
		return err
	}
	if p.Follow {
		return NewReader(path, filter).Follow(ctx, w)
	}
	return NewReader(path, filter).Copy(ctx, w)
}

// checkResumable refuses to go on after a record unless the log has all that follow it.
func checkResumable(ctx context.Context, path string, after int) error {
	if after < 0 {
		return fault.Errorf(fault.Usage, "--after cannot be negative").Try("Give the seq of the last record that you have, or 0 for all")
	} else if after == 0 {
		return nil
	}
	var first uint64
	err := NewReader(path, Filter{After: uint64(after) - 1}).Read(ctx, func(r Record) error {
		first = r.Sequence
		return io.EOF
	})
	switch {
	case err == nil:
		return fault.Errorf(fault.NotFound, "the audit log ends before record %d, so it is another log or has been cut", after).
			Try("Check it", "bulkhead", "audit", "verify")
	case first == 0:
		return err
	case first > uint64(after)+1:
		return fault.Errorf(fault.NotFound, "records %d to %d are no longer in the audit log", after+1, first-1).
			Try("To do without them, give --after " + strconv.FormatUint(first-1, 10))
	}
	return nil
}

// Check does the work of `audit verify`.
func Check(ctx context.Context, path string, p api.VerifyParams) (api.Verified, error) {
	var kept []Head
	for _, text := range p.Head {
		head, err := ParseHead(text)
		if err != nil {
			return api.Verified{}, fault.Errorf(fault.Usage, "%v", err).Try("Give a head as `audit verify` prints it")
		}
		kept = append(kept, head)
	}
	report, err := Verify(ctx, path, kept...)
	return api.Verified{
		Records: report.Records, Head: report.Head.String(), Fragments: report.Fragments, Problems: append([]string{}, report.Problems...),
	}, err
}

func parseCaller(name string) func(Caller) bool {
	switch name {
	case "":
		return nil
	case "agent", "person":
		return func(c Caller) bool { return c.Agent == (name == "agent") }
	}
	uid := name
	if account, err := user.Lookup(name); err == nil {
		uid = account.Uid
	}
	return func(c Caller) bool { return c.Tenant == name || strconv.FormatUint(uint64(c.UID), 10) == uid }
}

func parseTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, ok := api.ParseSpan(text); ok {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fault.Errorf(fault.Usage, "%q is not a time", text).
		Try("Give an age such as 90m or 2d, or a date such as 2026-05-01 or 2026-05-01T12:00:00Z")
}
