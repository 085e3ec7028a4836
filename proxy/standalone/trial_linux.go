package standalone

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"bulkhead/policy"
	"bulkhead/policy/recording"
	"bulkhead/proxy"
)

// Trial holds the settings for trying a policy out.
type Trial struct {
	AuditOnly bool
	Recording string
}

func (t *Trial) addFlags(flags *pflag.FlagSet) {
	flags.Func("mode", "`MODE` audit lets pass, and logs, what the policy would refuse (default enforce)", func(mode string) error {
		if t.AuditOnly = mode == "audit"; !t.AuditOnly && mode != "enforce" {
			return errors.New("use enforce or audit")
		}
		return nil
	})
	flags.StringVar(&t.Recording, "record", t.Recording, "append each request's policy input to `FILE`, for bulkhead policy replay")
}

// addTrial never fails a request for a recording that cannot be written: that is the audit log's part.
func (r *runner) addTrial(d frontend, config *proxy.Config) error {
	if config.AuditOnly = d.AuditOnly; d.AuditOnly {
		r.Log.Warn("audit mode: neither the preset nor your policy refuses anything, so callers can take over this host", "address", d.Addr().String())
	}
	if d.Recording == "" {
		return nil
	}
	writer, err := recording.Open(d.Recording)
	if err != nil {
		return err
	}
	context.AfterFunc(r.ctx, func() { writer.Close() })
	config.Observe = func(subject string, input *proxy.Input, decision policy.Decision) {
		if err := writer.Add(subject, input, decision); err != nil {
			r.Log.Error("a request is missing from the recording", "error", err)
		}
	}
	return nil
}
