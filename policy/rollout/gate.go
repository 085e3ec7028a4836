package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/util"

	"bulkhead/policy"
)

// gate is the plugins' store. A bundle is committed to it only once it is in force, so
// what OPA reports and keeps on disk is what Bulkhead judges with.
type gate struct {
	storage.Store
	// admit is set before any bundle comes.
	admit func(context.Context, *policy.Bundle) error
	// activating is the transaction that brings a bundle, which alone carries a context for the compiler.
	activating atomic.Uint64
}

func (g *gate) NewTransaction(ctx context.Context, params ...storage.TransactionParams) (storage.Transaction, error) {
	txn, err := g.Store.NewTransaction(ctx, params...)
	if err == nil && len(params) > 0 && params[0].Write && params[0].Context != nil {
		g.activating.Store(txn.ID())
	}
	return txn, err
}

func (g *gate) Commit(ctx context.Context, txn storage.Transaction) error {
	if g.admit != nil && txn.ID() == g.activating.Load() {
		content, err := g.read(ctx, txn)
		if err == nil {
			err = g.admit(ctx, content)
		}
		if err != nil {
			g.Abort(ctx, txn)
			return err
		}
	}
	return g.Store.Commit(ctx, txn)
}

func (g *gate) read(ctx context.Context, txn storage.Transaction) (*policy.Bundle, error) {
	names, err := g.ListPolicies(ctx, txn)
	if err != nil {
		return nil, err
	}
	texts := map[string][]byte{}
	for _, name := range names {
		if texts[name], err = g.GetPolicy(ctx, txn, name); err != nil {
			return nil, err
		}
	}
	bundles, err := bundle.ReadBundleNamesFromStore(ctx, g.Store, txn)
	if err != nil || len(bundles) != 1 {
		return nil, errors.Join(errors.New("the store does not hold one bundle"), err)
	}
	revision, err := bundle.ReadBundleRevisionFromStore(ctx, g.Store, txn, bundles[0])
	if err != nil && !storage.IsNotFound(err) {
		return nil, err
	}
	stored, err := g.Read(ctx, txn, storage.RootPath)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(stored) // A copy, since the store changes its own in place.
	if err != nil {
		return nil, err
	}
	var data map[string]any
	if err := util.UnmarshalJSON(text, &data); err != nil {
		return nil, err
	}
	delete(data, "system") // OPA's own notes on the bundle.
	return policy.NewBundle(revision, texts, data)
}
