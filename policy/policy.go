// Package policy loads Rego and decides with it. It knows nothing of what it judges.
//
// A policy is a preset plus the user's files. Either may define these rules:
//
//	allow      true if the call may pass
//	deny       a set of strings or of {rule, message, hint}; one member refuses the call
//	ask        a set like deny, whose members a person can lift
//	waive      a set of rule names whose denials and asks do not count
//	trial      a set of rule names that refuse nothing, and are reported as if they did
//	unmatched  the violation to report when no allow holds
//	redact     a set of names of things to hide from the caller
//	patch      a set of objects to merge into the request before it is judged
//
// A decision converts only the part of its input that the rules for its operation can read. Rules
// are pure, so a verdict without a denial or an ask is remembered under the digest of all that it was given.
//
// An error, a time-out or a value of the wrong type refuses. Cancellation is cooperative
// and there is no memory limit, so policy files must come from someone trusted.
package policy

import (
	"context"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
)

// The packages that users write rules in.
const (
	Docker = "bulkhead.docker"
	Repo   = "bulkhead.repo"
	Egress = "bulkhead.egress"
)

// Source says what a policy is made of.
type Source struct {
	Package string
	Preset  string
	// Paths are files or folders whose rules add to the preset. They must exist and hold
	// Rego. Files of the other packages are skipped.
	Paths []string
	// MayBeEmpty lets a folder among Paths hold no rules.
	MayBeEmpty bool
	// Bundle, if set, adds to Paths, and Data to the data of both.
	Bundle *Bundle
	Data   map[string]any
	// Log, if set, gets each decision with its whole input.
	Log func(context.Context, ast.Value, Decision)
	// Observe, if set, is told of each decision and how long it took.
	Observe func(Decision, time.Duration)
}

// Policy never changes its rules or data, and is safe for concurrent use. A nil Policy refuses everything.
type Policy struct {
	hash     string
	compiler *ast.Compiler
	store    storage.Store
	txn      storage.Transaction
	observe  func(Decision, time.Duration)
	log      func(context.Context, ast.Value, Decision)

	verdict, excuses, patches query

	selections sync.Map // from an operation to the *selection that its rules read
	verdicts   *lru.Cache[digest, Decision]

	authz       *Policy // of package docker.authz
	authzAllows bool
	lenient     bool // whether a built-in that fails is merely undefined
}

// Load reads and compiles a policy. Errors name the file and line.
func Load(ctx context.Context, src Source) (*Policy, error) {
	files, err := readSource(src)
	if err != nil {
		return nil, fmt.Errorf("load policy: %w", err)
	}
	return compile(ctx, src, files)
}

func compile(ctx context.Context, src Source, files *sourceFiles) (_ *Policy, err error) {
	compiler := ast.NewCompiler().WithCapabilities(Capabilities()).WithSchemas(files.schemas)
	if compiler.Compile(files.modules); compiler.Failed() {
		return nil, fmt.Errorf("compile policy: %w", compiler.Errors)
	}
	p := &Policy{
		compiler: compiler,
		observe:  src.Observe,
		log:      src.Log,
		store:    inmem.NewFromObjectWithOpts(files.data, inmem.OptReturnASTValuesOnRead(true)),
	}
	p.verdicts, _ = lru.New[digest, Decision](rememberedVerdicts) // Only a size below 1 fails.
	if p.hash, err = files.hash(); err != nil {
		return nil, fmt.Errorf("hash policy: %w", err)
	}
	// Nothing writes to the store, so one read transaction serves every decision.
	if p.txn, err = p.store.NewTransaction(ctx); err != nil {
		return nil, fmt.Errorf("open policy data: %w", err)
	}
	for q, rules := range map[*query][]string{
		&p.verdict: {"allow", "deny", "ask", "redact"},
		&p.excuses: {"waive", "trial", "unmatched"},
		&p.patches: {"patch"},
	} {
		if *q, err = newQuery(compiler, files.roots, rules); err != nil {
			return nil, fmt.Errorf("compile policy: %w", err)
		}
	}
	if files.authz != nil {
		if err := p.addAuthz(files.authz, src.Preset); err != nil {
			return nil, fmt.Errorf("compile policy: %w", err)
		}
	}
	return p, nil
}

// Hash identifies the rules and data in force.
func (p *Policy) Hash() string {
	if p == nil {
		return ""
	}
	return p.hash
}
