package buildkit

import (
	"maps"
	"strings"

	"github.com/moby/buildkit/solver/pb"

	"bulkhead/proxy/request"
)

// Request is one question to the policy about a build. A build is judged when it starts, and again
// for each frontend, source and kind of step, so that each is seen on its own.
type Request struct {
	// Params has the options that a classic build has too, under the same names.
	Params request.Params
	Tags   []request.Image
	Build  Input
}

// Input is input.build.
type Input struct {
	// GRPC holds for a build that comes through /grpc, and is judged message by message.
	GRPC         bool       `json:"grpc"`
	Frontend     string     `json:"frontend"`
	Entitlements []string   `json:"entitlements"`
	Exporters    []Exporter `json:"exporters"`
	CacheImports []Cache    `json:"cache_imports"`
	CacheExports []Cache    `json:"cache_exports"`

	// These describe a step.
	NetworkMode string   `json:"network_mode"` // default, none or host
	Insecure    bool     `json:"insecure"`
	Devices     []string `json:"devices"`

	// Source is one that is neither an image nor the client's files.
	Source Source `json:"source"`
}

// Exporter is where a result goes.
type Exporter struct {
	Type string `json:"type"`
	Push bool   `json:"push"`
}

// Cache is a build cache outside the daemon. Its other attributes are not shown, since they can hold tokens.
type Cache struct {
	Type string `json:"type"`
	Ref  string `json:"ref"`
}

// Source is an identifier of LLB, such as git://example.com/app.git#main, without its login.
type Source struct {
	Type     string `json:"type"`
	Location string `json:"location"`
}

// withOptions returns r with the options of a Dockerfile frontend. What they do to steps is judged again in the graph.
func (r Request) withOptions(options map[string]string) Request {
	args, labels := map[string]*string{}, map[string]string{}
	for key, value := range options {
		if name, ok := strings.CutPrefix(key, "build-arg:"); ok {
			args[name] = &value
		} else if name, ok := strings.CutPrefix(key, "label:"); ok {
			labels[name] = value
		}
	}
	var names []string
	for _, tag := range r.Tags {
		names = append(names, tag.Reference)
	}
	r.Build.GRPC = true
	_, noCache := options["no-cache"]
	r.Params = request.Params{
		"version": "2", "t": names, "buildargs": args, "labels": labels, "nocache": noCache,
		"dockerfile": options["filename"], "target": options["target"], "platform": options["platform"],
		"networkmode": options["force-network-mode"], "cgroupparent": options["cgroup-parent"],
		"pull": options["image-resolve-mode"] == pb.AttrImageResolveModeForcePull,
	}
	return r
}

func (r Request) withStep(s step) Request {
	r.Params = maps.Clone(r.Params)
	r.Params["networkmode"], r.Params["cgroupparent"] = s.Network, s.CgroupParent
	r.Params["ulimits"], r.Params["extrahosts"] = s.Ulimits, s.ExtraHosts
	r.Build.NetworkMode, r.Build.Insecure, r.Build.Devices = s.Network, s.Insecure, s.Devices
	return r
}
