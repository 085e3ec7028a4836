package request_test

import (
	"path"
	"strings"
	"testing"

	"bulkhead/proxy/body"
	"bulkhead/proxy/request"
)

// FuzzMounts checks that each host path that the daemon gets went through the resolver, and is shown to the policy.
func FuzzMounts(f *testing.F) {
	f.Add("/a/../b/:/c:ro,z", "/d/.", "size=1m,rbind", "/e//f")
	f.Add("name:/c", "/", "ro", "tmpfs")
	f.Add("/c", "/d:e", "bind", "/")
	f.Fuzz(func(t *testing.T, bind, source, options, device string) {
		driver := body.DriverConfig{Options: map[string]string{"o": options, "device": device}}
		host := &body.HostConfig{Binds: []string{bind}, Mounts: []body.Mount{
			{Type: "bind", Source: source}, {Type: "volume", VolumeOptions: body.VolumeOptions{DriverConfig: driver}},
		}}
		r := request.Request{Body: &body.ContainerCreate{HostConfig: host}}
		mounts, err := r.Mounts(func(source string) (string, error) { return path.Join("/resolved", source), nil })
		if err != nil {
			return
		}
		shown := map[string]bool{}
		for _, mount := range mounts {
			shown[mount.Source] = shown[mount.Source] || mount.Type == "bind"
		}
		forwarded := []string{host.Mounts[0].Source}
		if source, _, hasTarget := strings.Cut(host.Binds[0], ":"); hasTarget && path.IsAbs(source) {
			forwarded = append(forwarded, source)
		}
		if list := "," + options + ","; strings.Contains(list, ",bind,") || strings.Contains(list, ",rbind,") {
			forwarded = append(forwarded, driver.Options["device"])
		}
		for _, source := range forwarded {
			if !shown[source] || !strings.HasPrefix(source+"/", "/resolved/") {
				t.Fatalf("the daemon gets %q, and the policy sees %+v", source, mounts)
			}
		}
	})
}
