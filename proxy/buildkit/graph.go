package buildkit

import (
	"fmt"

	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"

	"bulkhead/proxy/body"
	"bulkhead/proxy/refusal"
)

// graph is a decoded definition. The daemon names an op by the digest of its bytes, and builds the last one.
type graph struct {
	definition *pb.Definition
	ops        []*pb.Op
	digests    []string // of the ops as they were sent
}

func decodeGraph(definition *pb.Definition) (*graph, error) {
	if len(definition.Def) > maxOps {
		return nil, overLimit("the build is over the limit of %d operations", maxOps)
	}
	g := &graph{definition: definition}
	var d decoder
	for i, data := range definition.Def {
		op := &pb.Op{}
		if err := d.decode(data, op); err != nil {
			return nil, err
		}
		if op.GetBuild() != nil {
			return nil, unjudgeable("a nested build reads its graph inside the daemon")
		}
		if !isWellFormed(op, i == len(definition.Def)-1) {
			return nil, refusal.Malformed("operation %d of the build lacks a part, or has an index that is out of range", i+1)
		}
		g.ops, g.digests = append(g.ops, op), append(g.digests, digest.FromBytes(data).String())
	}
	return g, nil
}

// encode returns the definition of the ops as they are now, and the new digest for each old one.
// An op must come after its inputs, as every client sends them.
func (g *graph) encode() (*pb.Definition, map[string]string, error) {
	rebuilt := &pb.Definition{Metadata: map[string]*pb.OpMetadata{}}
	locations := map[string]*pb.Locations{}
	renamed := map[string]string{}
	for i, op := range g.ops {
		for _, input := range op.Inputs {
			if input.Digest = renamed[input.Digest]; input.Digest == "" {
				return nil, nil, refusal.Malformed("an operation of the build comes before one of its inputs")
			}
		}
		data, err := op.Marshal()
		if err != nil {
			return nil, nil, fmt.Errorf("encode an operation: %w", err)
		}
		before, after := g.digests[i], digest.FromBytes(data).String()
		rebuilt.Def, renamed[before] = append(rebuilt.Def, data), after
		if metadata := g.definition.Metadata[before]; metadata != nil {
			rebuilt.Metadata[after] = metadata
		}
		if location := g.definition.GetSource().GetLocations()[before]; location != nil {
			locations[after] = location
		}
	}
	if source := g.definition.Source; source != nil {
		rebuilt.Source = &pb.Source{Locations: locations, Infos: source.Infos} // The daemon quotes these in errors.
	}
	return rebuilt, renamed, nil
}

// step is what a policy sees of a command that the build runs.
type step struct {
	Network, CgroupParent string
	Insecure              bool
	Devices, ExtraHosts   []string
	Ulimits               []body.Ulimit
}

func stepOf(exec *pb.ExecOp) (step, error) {
	s := step{CgroupParent: exec.GetMeta().GetCgroupParent(), Insecure: exec.Security != pb.SecurityMode_SANDBOX}
	switch exec.Network {
	case pb.NetMode_UNSET:
		s.Network = "default"
	case pb.NetMode_NONE:
		s.Network = "none"
	case pb.NetMode_HOST:
		s.Network = "host"
	default:
		return s, unjudgeable("the proxy does not know the network mode %d", exec.Network)
	}
	for _, mount := range exec.Mounts {
		if _, known := pb.MountType_name[int32(mount.MountType)]; !known || mount.ResultID != "" {
			return s, unjudgeable("the proxy does not know the kind of mount at %.200q", mount.Dest)
		}
	}
	for _, device := range exec.CdiDevices {
		s.Devices = append(s.Devices, device.Name)
	}
	for _, host := range exec.Meta.ExtraHosts {
		s.ExtraHosts = append(s.ExtraHosts, host.Host+":"+host.IP)
	}
	for _, limit := range exec.Meta.Ulimit {
		s.Ulimits = append(s.Ulimits, body.Ulimit{Name: limit.Name, Soft: limit.Soft, Hard: limit.Hard})
	}
	return s, nil
}

// confineStep gives a step the tenant's own cache mounts, and its own entry in the result cache. The result cache
// ignores secrets and cache mounts, so another tenant's identical step would otherwise get this step's output. An extra
// name in /etc/hosts changes the cache key without changing any command's environment.
func (n namespace) confineStep(exec *pb.ExecOp) {
	if n == "" {
		return
	}
	for _, mount := range exec.Mounts {
		if mount.CacheOpt != nil {
			mount.CacheOpt.ID = n.add(mount.CacheOpt.ID)
		}
	}
	name, hosts := n.add("build.invalid"), exec.Meta.ExtraHosts
	if len(hosts) == 0 || hosts[len(hosts)-1].Host != name {
		exec.Meta.ExtraHosts = append(exec.Meta.ExtraHosts, &pb.HostIP{Host: name, IP: "127.0.0.1"})
	}
}

// confineFile gives a COPY or similar op the tenant's own cache key, by adding an action that has no output and so
// never runs. Otherwise the daemon would merge ops with equal keys, and let their inputs use the sessions of both
// builds.
func (n namespace) confineFile(file *pb.FileOp) {
	if n != "" {
		unused := &pb.FileAction_Rm{Rm: &pb.FileActionRm{Path: "/" + string(n), AllowNotFound: true}}
		file.Actions = append(file.Actions, &pb.FileAction{Input: none, SecondaryInput: none, Output: none, Action: unused})
	}
}
