package api

import "time"

// The operations on secrets. None returns a value.
var (
	SecretSet = Operation[SecretSetParams, SecretChange]{Info{
		Name: "repo.secret.set", Effect: Changes, Summary: "Store a secret outside the repo's image",
		Details: "In compose, ${BULKHEAD_SECRET_KEY} stands for an env secret in `environment`, and for a file secret as the `file` of an entry in `secrets`. " +
			"Forks get a random stand-in of the same shape, unless a --fork flag says otherwise.\n\n" +
			"So that nothing is overwritten by mistake, a new value needs --current or --rotate-secret.",
		Example: "bulkhead repo secret set --name shop --key DB_PASSWORD --current ''\n" +
			"bulkhead repo secret set --name shop --key TLS_KEY --mode file --value - --rotate-secret <key.pem\n" +
			"bulkhead repo secret set --name shop --key APP_KEY --fork-inherit",
	}}
	SecretGet = Operation[SecretKey, Secret]{Info{
		Name: "repo.secret.get", Effect: Reads, Summary: "Show a secret's mode, time and digest, never its value",
		Example: "bulkhead repo secret get --name shop --key DB_PASSWORD",
	}}
	SecretList = Operation[Named, []Secret]{Info{
		Name: "repo.secret.list", Effect: Reads, Summary: "List a repo's secrets, without their values",
		Example: "bulkhead repo secret list --name shop",
	}}
	SecretUnset = Operation[SecretClaim, SecretChange]{Info{
		Name: "repo.secret.unset", Effect: Destroys, Summary: "Remove a secret",
		Details: "It needs --current or --rotate-secret.",
		Example: "bulkhead repo secret unset --name shop --key DB_PASSWORD --current -",
	}}
)

// SecretKey names one secret.
type SecretKey struct {
	Named
	Key string `json:"key" required:"" help:"the secret's name"`
}

// SecretClaim is the parameters of SecretUnset. The call's input is a SecretInput.
type SecretClaim struct {
	SecretKey
	RotateSecret bool `json:"rotate_secret" help:"go ahead without --current; audited as a rotation"`
}

// AuditTarget implements Described.
func (p SecretClaim) AuditTarget() string {
	if p.RotateSecret {
		return p.Key + " (rotation)"
	}
	return p.Key
}

// SecretSetParams are the parameters of SecretSet. The call's input is a SecretInput.
type SecretSetParams struct {
	SecretClaim
	Mode string `json:"mode" help:"how containers get it: env or file (default: as before, or env)"`
	// HasForkValue says that the input has a ForkValue.
	HasForkValue bool     `json:"has_fork_value"`
	ForkStandIn  bool     `json:"fork_stand_in" help:"give new forks a stand-in again, which is the default"`
	ForkRandom   bool     `json:"fork_random" help:"give each new fork 26 random letters and digits, as a secret of its own"`
	ForkEmpty    bool     `json:"fork_empty" help:"give new forks an empty value"`
	ForkInherit  bool     `json:"fork_inherit" help:"give new forks the real value, as for a key that stored data is encrypted with; for administrators"`
	ForHost      []string `json:"for_host" help:"keep the value out of the fork: the gateway puts it in requests to this host only"`
}

// ChoosesForForks reports whether the call says what forks get.
func (p SecretSetParams) ChoosesForForks() bool {
	return p.HasForkValue || p.ForkStandIn || p.ForkRandom || p.ForkEmpty || p.ForkInherit
}

// AuditTarget implements Described.
func (p SecretSetParams) AuditTarget() string {
	if p.ForkInherit {
		return p.SecretClaim.AuditTarget() + " (forks inherit it)"
	}
	return p.SecretClaim.AuditTarget()
}

// SecretInput is the JSON on a call's input, where neither policy nor the audit log sees it.
type SecretInput struct {
	// Value is nil to change only what forks get.
	Value     *SecretValue `json:"value,omitempty"`
	Current   *SecretValue `json:"current,omitempty"`
	ForkValue *SecretValue `json:"fork_value,omitempty"`
}

// SecretValue is a value as the user gave it.
type SecretValue struct {
	Bytes []byte `json:"bytes"`
	// Piped marks what came from a file or a pipe, where a line has an end that is no part of it.
	Piped bool `json:"piped,omitempty"`
}

// MaxSecretSize is the most that a value of any mode may hold.
const MaxSecretSize = 1 << 20

// Secret is what can be known of a secret.
type Secret struct {
	Key     string    `json:"key"`
	Mode    string    `json:"mode"`
	Updated time.Time `json:"updated"`
	// Digest is an HMAC-SHA-256 that changes with the value, and differs between repos and keys.
	Digest string `json:"digest"`
	// Forks is what new forks get: "stand-in", "empty", "value", "random" or "inherit".
	Forks string `json:"forks"`
	// Hosts, if any, are the only ones that get the value, and ForkHosts the forks' value.
	Hosts     []string `json:"hosts,omitempty"`
	ForkHosts []string `json:"fork_hosts,omitempty"`
}

// SecretChange is the result of a write.
type SecretChange struct {
	Name string `json:"name"`
	Key  string `json:"key"`
	// Digest is empty once the secret is removed.
	Digest string `json:"digest,omitempty"`
	// Restart are the running containers that have the old value in their environment.
	Restart []string `json:"restart"`
}
