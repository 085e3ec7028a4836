package stack

import (
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
)

// A node is one container in the order of a start.
type node struct {
	summary container.Summary
	check   healthCheck
	needs   []*node
	// awaited is set if another container needs it, and healthAwaited if one needs it healthy.
	awaited, healthAwaited bool
	// isJob is set if it is meant to end, so that its health says nothing, and isService if it is meant not to.
	isJob, isService bool
	// isFirst is set if it starts before the others, and answered if Plan.AfterStart has seen it serve.
	isFirst, answered bool
	// started closes once it has been asked to start; prepared, once Plan.AfterStart
	// has returned; serving, once its health check has passed or it has failed.
	started, prepared, serving chan struct{}

	// conditions are those of compose's depends_on, by service.
	conditions map[string]string
	// walk is the last search that came by, and open is set while its dependencies are being linked.
	walk int
	open bool
}

// order returns what each container waits for: the dependencies that compose recorded or, if there are none, the
// container that started just before it. Anyone can write labels, so an edge that would create a cycle is left out.
func order(containers []container.Summary) []*node {
	nodes := make([]*node, len(containers))
	for i, c := range containers {
		nodes[i] = &node{
			summary: c, isJob: c.Labels[oneOffLabel] == "True", conditions: conditionsOf(c),
			started: make(chan struct{}), prepared: make(chan struct{}), serving: make(chan struct{}),
		}
	}
	for _, n := range nodes {
		n.link(nodes)
	}
	for i, n := range nodes {
		if _, recorded := n.summary.Labels[dependsOnLabel]; !recorded && i > 0 && !nodes[i-1].reaches(n, i+1) {
			n.need(nodes[i-1])
		}
	}
	return nodes
}

// conditionsOf reads a list of SERVICE[:CONDITION[:RESTART]].
func conditionsOf(c container.Summary) map[string]string {
	conditions := map[string]string{}
	for dependency := range strings.SplitSeq(c.Labels[dependsOnLabel], ",") {
		if service, rest, _ := strings.Cut(dependency, ":"); service != "" {
			conditions[service], _, _ = strings.Cut(rest, ":")
		}
	}
	return conditions
}

func (n *node) link(all []*node) {
	if n.walk > 0 {
		return
	}
	n.walk, n.open = 1, true
	for _, other := range all {
		if !other.open && n.dependsOn(other) {
			other.link(all)
			n.need(other)
		}
	}
	n.open = false
}

func (n *node) need(other *node) {
	n.needs = append(n.needs, other)
	other.awaited = true
	switch n.conditions[other.summary.Labels[serviceLabel]] {
	case "service_completed_successfully":
		other.isJob = true
	case "service_healthy":
		other.isService = true
	}
	other.healthAwaited = other.healthAwaited || n.awaitsHealthOf(other)
}

func (n *node) dependsOn(other *node) bool {
	_, named := n.conditions[other.summary.Labels[serviceLabel]]
	return named && n.summary.Labels[projectLabel] == other.summary.Labels[projectLabel] ||
		n.summary.HostConfig.NetworkMode == "container:"+other.summary.ID
}

func (n *node) awaitsHealthOf(other *node) bool {
	return n.conditions[other.summary.Labels[serviceLabel]] != "service_started"
}

func (n *node) awaitNeeds() {
	for _, needed := range n.needs {
		if n.awaitsHealthOf(needed) {
			<-needed.serving
		} else {
			<-needed.prepared
		}
	}
}

// goFirst marks n and all that it needs.
func (n *node) goFirst() {
	if !n.isFirst {
		n.isFirst = true
		for _, needed := range n.needs {
			needed.goFirst()
		}
	}
}

// isUrgent reports whether something else has to be waited for after this container starts.
func (n *node) isUrgent() bool { return n.awaited || n.check.exists() }

// reaches takes a walk number that no earlier search has had.
func (n *node) reaches(target *node, walk int) bool {
	if n == target {
		return true
	}
	if n.walk == walk {
		return false
	}
	n.walk = walk
	return slices.ContainsFunc(n.needs, func(next *node) bool { return next.reaches(target, walk) })
}
