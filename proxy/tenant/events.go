package tenant

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/proxy/lookup"
	"bulkhead/proxy/route"
)

type event struct {
	Type  route.Resource
	Actor struct {
		ID         string
		Attributes map[string]string
	}
}

func (f replyFilter) ownEvent(value jsontext.Value) (jsontext.Value, error) {
	var e event
	if err := json.Unmarshal(value, &e); err != nil {
		return nil, err
	}
	if own, err := f.concerns(e); err != nil || !own {
		return nil, err
	}
	return value, nil
}

// concerns asks the daemon about networks and volumes, whose events carry no labels.
func (f replyFilter) concerns(e event) (bool, error) {
	recalled := f.scope.Ledger.recalls(f.scope.Tenant, e.Type, e.Actor.ID)
	switch {
	case e.Type == route.Container, e.Type == route.Image:
		return recalled || f.scope.owns(lookup.Object{Kind: e.Type, Labels: e.Actor.Attributes}), nil
	case e.Type == route.Network && recalled: // Unlike a volume's name, its id is never used again.
		return true, nil
	case e.Type != route.Network && e.Type != route.Volume:
		return false, nil
	}
	aside, done := f.scope.aside()
	defer done()
	_, err := aside.find(e.Type, e.Actor.ID)
	if lookup.IsNotFound(err) {
		return recalled && lookup.IsMissing(err), nil
	}
	return err == nil, err
}
