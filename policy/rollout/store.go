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

// bundleStore is the store of OPA's plugins. A bundle is committed to it only once the bundle is in force, so OPA
// reports and persists exactly the policy that Bulkhead enforces.
type bundleStore struct {
	storage.Store
	// admit is set before any bundle comes.
	admit func(context.Context, *policy.Bundle) error
	// activating is the transaction that brings a bundle, which alone carries a context for the compiler.
	activating atomic.Uint64
}

func (s *bundleStore) NewTransaction(ctx context.Context, params ...storage.TransactionParams) (storage.Transaction, error) {
	txn, err := s.Store.NewTransaction(ctx, params...)
	if err == nil && len(params) > 0 && params[0].Write && params[0].Context != nil {
		s.activating.Store(txn.ID())
	}
	return txn, err
}

func (s *bundleStore) Commit(ctx context.Context, txn storage.Transaction) error {
	if s.admit != nil && txn.ID() == s.activating.Load() {
		content, err := s.read(ctx, txn)
		if err == nil {
			err = s.admit(ctx, content)
		}
		if err != nil {
			s.Abort(ctx, txn)
			return err
		}
	}
	return s.Store.Commit(ctx, txn)
}

func (s *bundleStore) read(ctx context.Context, txn storage.Transaction) (*policy.Bundle, error) {
	names, err := s.ListPolicies(ctx, txn)
	if err != nil {
		return nil, err
	}
	texts := map[string][]byte{}
	for _, name := range names {
		if texts[name], err = s.GetPolicy(ctx, txn, name); err != nil {
			return nil, err
		}
	}
	bundles, err := bundle.ReadBundleNamesFromStore(ctx, s.Store, txn)
	if err != nil || len(bundles) != 1 {
		return nil, errors.Join(errors.New("the store does not hold one bundle"), err)
	}
	revision, err := bundle.ReadBundleRevisionFromStore(ctx, s.Store, txn, bundles[0])
	if err != nil && !storage.IsNotFound(err) {
		return nil, err
	}
	stored, err := s.Read(ctx, txn, storage.RootPath)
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
