package daemon

import (
	"context"
	"errors"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"bulkhead/egress"
	"bulkhead/forkctl"
	"bulkhead/internal/api"
)

// egressFacts are those destinations of a call that need more than a member's rights.
type egressFacts struct {
	PastDefault []string `json:"past_default"`
	PastCeiling []string `json:"past_ceiling"`
	// Addresses are those past the default that name an address.
	Addresses []string `json:"addresses"`
	// Command allows PastDefault, once the repo exists.
	Command string `json:"command"`
}

// egressFactsOf has nothing to say of a list that does not parse, which the handler refuses.
func (d *daemon) egressFactsOf(operation string, repo *forkctl.Repo, params any) egressFacts {
	var name string
	var texts []string
	switch p := params.(type) {
	case api.ForkParams:
		name, texts = p.AuditTarget(), p.AllowEgress
	case api.CreateParams:
		name, texts = p.Name, p.AllowEgress
	case api.EgressChange:
		name, texts = p.Name, p.To
	}
	sets, limits := d.egress.Sets, d.egress.Limits
	wanted, err := sets.Parse(texts)
	if err != nil || len(wanted) == 0 || operation == api.EgressDeny.Name {
		return egressFacts{}
	}
	if repo != nil {
		limits = repo.Cell.EgressLimits()
	}
	past := sets.Beyond(limits.Default, wanted)
	facts := egressFacts{PastDefault: ruleTexts(past)}
	facts.Command = shellescape.QuoteCommand(append([]string{"bulkhead", "egress", "allow", name}, facts.PastDefault...))
	facts.Addresses = ruleTexts(slices.DeleteFunc(past, func(rule egress.Rule) bool {
		return len(sets.Addresses(egress.Access{{Rule: rule, Allow: true}})) == 0
	}))
	if limits.Ceiling != nil {
		facts.PastCeiling = ruleTexts(sets.Beyond(limits.Ceiling, wanted))
	}
	return facts
}

func ruleTexts(rules []egress.Rule) []string {
	texts := []string{}
	for _, rule := range rules {
		texts = append(texts, rule.String())
	}
	return texts
}

func (d *daemon) allowEgress(_ context.Context, r *request, p api.EgressChange) (api.Egress, error) {
	return d.changeEgress(r.repo, r.repo.Egress.Allow, p.To)
}

func (d *daemon) denyEgress(_ context.Context, r *request, p api.EgressChange) (api.Egress, error) {
	return d.changeEgress(r.repo, r.repo.Egress.Deny, p.To)
}

func (d *daemon) changeEgress(repo *forkctl.Repo, change func([]egress.Rule) error, texts []string) (api.Egress, error) {
	rules, err := d.egress.Sets.Parse(texts)
	if err == nil {
		err = change(rules)
	}
	return describeEgress(repo), err
}

func (d *daemon) limitEgress(_ context.Context, r *request, p api.EgressLimitParams) (api.Egress, error) {
	byDefault, defaultErr := parseLimit(d.egress.Sets, p.Default)
	ceiling, ceilingErr := parseLimit(d.egress.Sets, p.Ceiling)
	if err := errors.Join(defaultErr, ceilingErr); err != nil {
		return api.Egress{}, err
	}
	err := r.repo.Egress.Limit(func(limits *egress.Limits) {
		if len(p.Default) > 0 {
			limits.Default = byDefault
		}
		if len(p.Ceiling) > 0 {
			limits.Ceiling = ceiling
		}
	})
	return describeEgress(r.repo), err
}

func parseLimit(sets egress.Sets, texts []string) ([]egress.Rule, error) {
	switch {
	case slices.Equal(texts, []string{api.LimitHost}):
		return nil, nil
	case slices.Equal(texts, []string{api.LimitNone}):
		return []egress.Rule{}, nil
	default:
		return sets.Parse(texts)
	}
}

func egressLog(_ context.Context, r *request, _ api.Named) (api.EgressReport, error) {
	counts, err := egressCounts(r.repo)
	return api.EgressReport{Egress: describeEgress(r.repo), Destinations: counts}, err
}

// egressCounts returns a repo's log as the API shows it.
func egressCounts(repo *forkctl.Repo) ([]api.EgressCount, error) {
	counts, err := repo.Egress.Log()
	shown := []api.EgressCount{}
	for _, count := range counts {
		shown = append(shown, api.EgressCount(count))
	}
	return shown, err
}

func describeEgress(repo *forkctl.Repo) api.Egress {
	limits := repo.Cell.EgressLimits()
	described := api.Egress{Name: repo.Name(), Rules: []api.EgressRule{}, Default: ruleTexts(limits.Default)}
	if limits.Ceiling != nil {
		described.Ceiling = ruleTexts(limits.Ceiling)
	}
	for _, entry := range repo.Record().Egress.Access {
		described.Rules = append(described.Rules, api.EgressRule{To: entry.Rule.String(), Allow: entry.Allow})
	}
	return described
}
