package firewall

import (
	"archive/tar"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/go-json-experiment/json"

	"bulkhead/proxy/body"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
)

var (
	//go:embed hook.sh
	hookScript string
	//go:embed install.sh
	installScript string
	//go:embed steps.sh
	stepsScript string
)

// hostPaths are all that the helper's image holds, each as a link into the host's files.
var hostPaths = []string{"bin", "sbin", "lib", "lib64", "usr", "run/xtables.lock", "run/systemd", "etc/alternatives", "etc/ld.so.cache"}

// helperJob is a script to run on the host's network.
type helperJob struct {
	script           string
	args, env, binds []string
}

// run runs the job in a container, removes that and its image, and returns the start of its output.
// Having no name and no owner, neither shows to a tenant.
func (j helperJob) run(daemon lookup.Daemon) (output string, err error) {
	image, err := importImage(daemon)
	if err != nil {
		return "", fmt.Errorf("import the helper's image: %w", err)
	}
	defer func() { _ = remove(daemon, "/images/"+image) }() // Another proxy's helper may be using the same one.
	create := body.ContainerCreate{
		Config: body.Config{
			Image: image, Cmd: append([]string{"/bin/sh", "-c", hookScript + j.script, "firewall"}, j.args...), Env: j.env,
			Tty: true, // Its output is then not multiplexed.
		},
		HostConfig: &body.HostConfig{
			NetworkMode: "host", UsernsMode: "host", Runtime: "runc", Binds: append([]string{"/:/host:ro"}, j.binds...),
			CapDrop: body.Strings{"ALL"}, CapAdd: body.Strings{"NET_ADMIN", "NET_RAW"}, SecurityOpt: []string{"label=disable"},
			LogConfig: body.LogConfig{Type: "json-file"},
		},
	}
	var created lookup.Details
	if err := daemon.Post("/containers/create", create, &created); err != nil {
		return "", fmt.Errorf("create the helper: %w", err)
	}
	container := "/containers/" + created.ID
	defer func() { err = errors.Join(err, remove(daemon, container)) }()
	var result struct{ StatusCode *int }
	if err = daemon.Act(container+"/start", nil, nil); err == nil {
		err = daemon.Act(container+"/wait", nil, &result)
	}
	if err == nil {
		output, err = read(daemon, &relay.Message{Method: http.MethodGet, Target: container + "/logs?stdout=1&stderr=1"})
	}
	if err != nil {
		return "", fmt.Errorf("run the helper: %w", err)
	}
	if result.StatusCode == nil || *result.StatusCode != 0 {
		return "", fmt.Errorf("the helper failed: %s", strings.TrimSpace(output))
	}
	return output, nil
}

func importImage(daemon lookup.Daemon) (id string, _ error) {
	target := request.Target(0, "/images/create", url.Values{"fromSrc": {"-"}})
	output, err := read(daemon, &relay.Message{Method: http.MethodPost, Target: target, Upload: writeImage})
	if err != nil {
		return "", err
	}
	var last struct {
		Status string `json:"status"`
	}
	output = strings.TrimSpace(output)
	if json.Unmarshal([]byte(output[strings.LastIndex(output, "\n")+1:]), &last) != nil || !strings.HasPrefix(last.Status, "sha256:") {
		return "", fmt.Errorf("the daemon answered %.500s", output)
	}
	return last.Status, nil
}

func writeImage(w io.Writer) error {
	archive := tar.NewWriter(w)
	links := [][2]string{{"var/run", "/run"}}
	for _, name := range hostPaths {
		links = append(links, [2]string{name, path.Join("/host", name)})
	}
	for _, link := range links {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: link[0], Linkname: link[1], Mode: 0o777}); err != nil {
			return err
		}
	}
	return archive.Close()
}

func read(daemon lookup.Daemon, m *relay.Message) (string, error) {
	response, err := daemon.Upstream.Send(m)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	return string(text), err
}

func remove(daemon lookup.Daemon, object string) error {
	return daemon.Call(&relay.Message{Method: http.MethodDelete, Target: object + "?force=1"}, nil)
}
