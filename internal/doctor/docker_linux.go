package doctor

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"bulkhead/isolate"
)

// pluginPaths are where docker finds a plugin of the system's.
func pluginPaths(name string) (paths []string) {
	for _, dir := range []string{"/usr/local/lib", "/usr/local/libexec", "/usr/lib", "/usr/libexec"} {
		paths = append(paths, dir+"/docker/cli-plugins/docker-"+name)
	}
	return paths
}

// output runs the program that a cell would, and puts the last line that it printed into an error.
func output(program string, args ...string) (string, error) {
	paths := inSearchPath(program)
	i := slices.IndexFunc(paths, func(path string) bool { return underUsr(path) == nil })
	if i < 0 {
		return "", exec.ErrNotFound
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, paths[i], args...)
	cmd.Env = []string{"PATH=" + isolate.SearchPath}
	text, err := cmd.CombinedOutput()
	if text = bytes.TrimSpace(text); err != nil {
		return "", fmt.Errorf("%s failed (%w): %.200q", program, err, text[bytes.LastIndexByte(text, '\n')+1:])
	}
	return string(text), nil
}

// checkDockerVersion reads what `dockerd --version` prints. Docker 20.10 is the first that runs on cgroup v2.
func checkDockerVersion(printed string) error {
	var major, minor int
	if _, err := fmt.Sscanf(strings.Replace(printed, "version v", "version ", 1), "Docker version %d.%d", &major, &minor); err != nil {
		return fmt.Errorf("dockerd calls itself %.100q", printed)
	}
	if major < 20 {
		return fmt.Errorf("%d.%02d is older than 20.10", major, minor)
	}
	return nil
}

// tryDockersRules adds rules with each kind of match and target that dockerd needs. Call it in a new network namespace.
func tryDockersRules() error {
	for _, rule := range []string{
		"-t nat -A PREROUTING -p tcp -m addrtype --dst-type LOCAL -j DNAT --to-destination 192.0.2.1",
		"-t nat -A POSTROUTING -m conntrack --ctstate NEW -j MASQUERADE",
		"-t filter -A FORWARD -j ACCEPT",
	} {
		if _, err := output("iptables", strings.Fields("--wait "+rule)...); err != nil {
			return err
		}
	}
	return nil
}
