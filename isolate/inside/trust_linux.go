package inside

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"bulkhead/isolate/plan"
)

// trustGateway gives a fork's container the CA that the gateway uses to terminate TLS. Docker does not know about these
// mounts and variables, so no image keeps them.
func trustGateway(spec *specs.Spec) {
	if spec.Process != nil && plan.HasTrust() {
		spec.Process.Env = plan.WithTrust(spec.Process.Env)
		for _, file := range []string{plan.TrustFile, plan.AptTrustFile} {
			spec.Mounts = append(spec.Mounts, specs.Mount{Type: "bind", Source: file, Destination: file, Options: []string{"bind", "ro", "nosuid", "nodev"}})
		}
	}
}

// BuildKit ignores dockerd's default runtime and takes runc from the PATH. So in a fork, dockerd's PATH starts with a
// folder in which runc is a link to this program.
var builderPath = filepath.Dir(plan.BuilderRunc) + ":"

func addBuilderRunc() error {
	if !plan.HasTrust() {
		return nil
	}
	return os.Setenv("PATH", builderPath+os.Getenv("PATH"))
}

// dropBuilderRunc makes the name runc mean the real one again. containerd puts a folder of its own first.
func dropBuilderRunc() error {
	return os.Setenv("PATH", strings.ReplaceAll(os.Getenv("PATH"), builderPath, ""))
}

// execBuilderRunc becomes runc, after giving the RUN step that it is about to start the gateway's CA and nothing else.
func execBuilderRunc(args []string) error {
	if bundle := flagValue(args, "--bundle"); bundle != "" {
		if err := trustBundle(filepath.Join(bundle, "config.json")); err != nil {
			return err
		}
	}
	runc, err := exec.LookPath(plan.RoleBuilderRunc)
	if err != nil {
		return err
	}
	return syscall.Exec(runc, append([]string{plan.RoleBuilderRunc}, args...), os.Environ())
}

func trustBundle(path string) error {
	var spec specs.Spec
	if err := readJSON(path, &spec); err != nil {
		return err
	}
	trustGateway(&spec)
	adjusted, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return os.WriteFile(path, adjusted, 0o600)
}
