package plan

import (
	"os"
	"slices"
	"strings"
)

// TrustFile is the bundle of CAs in a fork's cell, sandboxes and containers. A
// container's /dev is a tmpfs, so the mount leaves no trace in its layer.
const TrustFile = "/dev/bulkhead-ca.pem"

// AptTrustFile points apt, which reads no variable for its CAs, at TrustFile.
const AptTrustFile = "/dev/bulkhead-apt.conf"

// BuilderRunc is what a fork's BuildKit takes for runc, so that its RUN steps get TrustFile.
const (
	RoleBuilderRunc = "runc"
	BuilderRunc     = "/.bulkhead/builder/" + RoleBuilderRunc
)

// trustVariables are read by OpenSSL and Go, Node.js, Python's requests and pip, curl, git, AWS's clients and gRPC.
var trustVariables = []string{
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// HasTrust reports whether this process is in a fork.
func HasTrust() bool {
	_, err := os.Stat(TrustFile)
	return err == nil
}

// WithTrust points at TrustFile those variables that env does not set, and
// changes nothing where there is no such file.
func WithTrust(env []string) []string {
	if !HasTrust() {
		return env
	}
	for _, name := range trustVariables {
		env = withDefault(env, name, TrustFile)
	}
	return withDefault(env, "APT_CONFIG", AptTrustFile)
}

func withDefault(env []string, name, value string) []string {
	if slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) {
		return env
	}
	return append(env, name+"="+value)
}
