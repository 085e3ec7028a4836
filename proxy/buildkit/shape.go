package buildkit

import (
	"slices"

	"github.com/moby/buildkit/solver/pb"
)

// isWellFormed reports whether an op's indexes are in range and its parts are there. The daemon
// checks little of that, and a panic in its solver ends dockerd. The last op only points at the result.
func isWellFormed(op *pb.Op, isLast bool) bool {
	if slices.ContainsFunc(op.Inputs, func(input *pb.Input) bool { return !within(input.Index, 0, maxOps) }) {
		return false
	}
	inputs := len(op.Inputs)
	switch kind := op.Op.(type) {
	case nil:
		return isLast && inputs > 0
	case *pb.Op_Source:
		return inputs == 0
	case *pb.Op_Exec:
		return len(kind.Exec.GetMeta().GetArgs()) > 0 && slices.ContainsFunc(kind.Exec.Mounts, isRoot) &&
			all(kind.Exec.Mounts, func(m *pb.Mount) bool { return isWellFormedMount(m, inputs, len(kind.Exec.Mounts)) })
	case *pb.Op_File:
		actions := kind.File.Actions
		return len(actions) > 0 && all(actions, func(a *pb.FileAction) bool { return isWellFormedAction(a, inputs, len(actions)) })
	case *pb.Op_Merge:
		return all(kind.Merge.Inputs, func(m *pb.MergeInput) bool { return within(m.Input, 0, inputs) })
	case *pb.Op_Diff:
		lower, upper := kind.Diff.Lower, kind.Diff.Upper
		return lower != nil && upper != nil && within(lower.Input, none, inputs) && within(upper.Input, none, inputs)
	case *pb.Op_Passthrough:
		return all(kind.Passthrough.Outputs, func(output int64) bool { return within(output, 0, inputs) })
	}
	return false
}

// none is the index of an empty input, or of an output that is not kept.
const none = -1

func within(index, from int64, count int) bool { return from <= index && index < int64(count) }

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

func isRoot(m *pb.Mount) bool { return m.Dest == pb.RootMount && m.MountType == pb.MountType_BIND }

func isWellFormedMount(m *pb.Mount, inputs, mounts int) bool {
	switch {
	case m.MountType == pb.MountType_CACHE && m.CacheOpt == nil,
		m.MountType == pb.MountType_SECRET && m.SecretOpt == nil,
		m.MountType == pb.MountType_SSH && m.SSHOpt == nil:
		return false
	}
	return within(m.Input, none, inputs) && within(m.Output, none, mounts)
}

// isWellFormedAction counts the results of the op's actions as inputs, after its real ones.
func isWellFormedAction(a *pb.FileAction, inputs, actions int) bool {
	indexes := []int64{a.Input, a.SecondaryInput}
	for _, owner := range []*pb.ChownOpt{a.GetCopy().GetOwner(), a.GetMkdir().GetOwner(), a.GetMkfile().GetOwner(), a.GetSymlink().GetOwner()} {
		for _, user := range []*pb.UserOpt{owner.GetUser(), owner.GetGroup()} {
			if named := user.GetByName(); named != nil {
				indexes = append(indexes, named.Input)
			}
		}
	}
	return a.Action != nil && within(a.Output, none, actions) && all(indexes, func(i int64) bool { return within(i, none, inputs+actions) })
}
