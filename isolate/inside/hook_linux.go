package inside

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"bulkhead/isolate/plan"
)

// networkHook is how Docker before 28 learns of a new container's network namespace. It is a
// second dockerd, which takes 50 ms to load and then sends one message, so this program stands in.
const networkHook = "libnetwork-setkey"

// takeOverNetworkHook leaves a hook with other arguments to Docker.
func takeOverNetworkHook(hooks *specs.Hooks) {
	if hooks == nil {
		return
	}
	prestart := hooks.Prestart //nolint:staticcheck // It is the one that Docker uses.
	for i, hook := range prestart {
		if len(hook.Args) == 0 || hook.Args[0] != networkHook {
			continue
		}
		if _, _, ok := parseNetworkHook(hook.Args[1:]); ok {
			prestart[i].Path = plan.Program
		}
	}
}

// parseNetworkHook reads `-exec-root=DIR CONTAINER CONTROLLER`.
func parseNetworkHook(args []string) (socket, container string, ok bool) {
	if len(args) != 3 {
		return "", "", false
	}
	execRoot, ok := strings.CutPrefix(args[0], "-exec-root=")
	return filepath.Join(execRoot, "libnetwork", args[2]+".sock"), args[1], ok
}

// announceNetwork returns once dockerd has given the container its interfaces.
func announceNetwork(args []string, stdin io.Reader) error {
	socket, container, ok := parseNetworkHook(args)
	if !ok {
		return fmt.Errorf("%s does not take %q", networkHook, args)
	}
	var state specs.State
	if err := json.NewDecoder(stdin).Decode(&state); err != nil {
		return fmt.Errorf("read the container's state: %w", err)
	}
	dockerd, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer dockerd.Close()
	message := struct{ ContainerID, Key string }{container, fmt.Sprintf("/proc/%d/ns/net", state.Pid)}
	if err := json.NewEncoder(dockerd).Encode(message); err != nil {
		return err
	}
	answer, err := io.ReadAll(dockerd)
	if err == nil && string(answer) != "success" {
		err = fmt.Errorf("dockerd did not connect the container: %s", answer)
	}
	return err
}
