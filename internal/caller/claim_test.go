package caller

import (
	"slices"
	"testing"
)

func TestAClaimOnlyNarrows(t *testing.T) {
	wide := Claim{AgentBy: "client", Override: Override{Verified, []string{"shop", "blog"}}, ForksOf: []string{"shop", "blog"}}
	if person := (Identity{}).Narrowed(wide); !person.Agent || len(person.Override.Repos) != 2 {
		t.Errorf("a person's agent is %+v", person)
	}
	key := Identity{}.Narrowed(Claim{AgentBy: "key", ForksOf: []string{"shop"}})
	if got := key.Narrowed(wide); len(got.Override.Repos) != 0 || !slices.Equal(got.ForksOf, []string{"shop"}) {
		t.Errorf("a limited key became %+v", got)
	}
	if got := key.Narrowed(Claim{ForksOf: []string{"shop"}, Key: "other"}); got.Key != unnamedKey {
		t.Errorf("a client made its key %q", got.Key)
	}
	if got := key.Narrowed(Claim{}); !got.Agent || !got.LimitedKey {
		t.Errorf("silence made a limited key %+v", got)
	}
	if got := key.Narrowed(Claim{ForksOf: []string{"blog"}}); !got.LimitedKey || len(got.ForksOf) != 0 {
		t.Errorf("another list made a limited key %+v", got)
	}
}

func TestWithoutAncestryAnOverrideIsUnverifiable(t *testing.T) {
	t.Setenv("SOME_AGENT", "1")
	t.Setenv(OverrideVariable, "shop")
	got := Identity{}.Narrowed(Signs{Markers: []string{"SOME_AGENT"}}.InEnvironment())
	if !got.Agent || got.Override.State != Unverifiable || len(got.Override.Repos) != 0 {
		t.Errorf("got %+v", got)
	}
}
