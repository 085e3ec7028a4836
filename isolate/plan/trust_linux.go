package plan

import (
	"os"
	"slices"
	"strings"
)

// TrustFile is the bundle of CAs in a fork's cell, sandboxes and containers. A
// container's /dev is a tmpfs, so the mount leaves no trace in its layer.
const TrustFile = "/dev/bulkhead-ca.pem"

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
		if !slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) {
			env = append(env, name+"="+TrustFile)
		}
	}
	return env
}
