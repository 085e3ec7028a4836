package stack

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
)

// services makes a container of each word: SERVICE, or SERVICE=LABEL where compose recorded its dependencies.
func services(words string) (containers []container.Summary) {
	for i, word := range strings.Fields(words) {
		service, label, recorded := strings.Cut(word, "=")
		c := container.Summary{ID: fmt.Sprint(i), Labels: map[string]string{serviceLabel: service}}
		if recorded {
			c.Labels[dependsOnLabel] = label
		}
		containers = append(containers, c)
	}
	return containers
}

func TestOrder(t *testing.T) {
	for words, want := range map[string]string{
		"web=db:service_healthy:false db= cache=": "web>db",
		"db= db= web=db:service_started,gone":     "web~db web~db",
		"first second third":                      "second>first third>second",
		"a=c b=c c":                               "a>c b>c", // c was restarted, and so started last.
		"a=b b=a":                                 "a>b",
	} {
		var edges []string
		for _, n := range order(services(words)) {
			for _, needed := range n.needs {
				sign := map[bool]string{true: ">", false: "~"}[n.awaitsHealthOf(needed)]
				edges = append(edges, n.summary.Labels[serviceLabel]+sign+needed.summary.Labels[serviceLabel])
			}
		}
		if got := strings.Join(edges, " "); got != want {
			t.Errorf("%s: got %q, want %q", words, got, want)
		}
	}
}

// FuzzOrder checks that no labels keep a container waiting for ever.
func FuzzOrder(f *testing.F) {
	f.Add("a=b b=c:service_started c=a d e=d,e")
	f.Add("a=c b=c c a=a")
	f.Fuzz(func(t *testing.T, words string) { everyOneStarts(t, order(services(words))) })
}

func TestOrderOfManyThatAllNeedEachOther(t *testing.T) {
	everyOneStarts(t, order(services(strings.Repeat("a=a b ", 500))))
}

func everyOneStarts(t *testing.T, waiting []*node) {
	t.Helper()
	started := map[*node]bool{}
	for len(waiting) > 0 {
		before := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(n *node) bool {
			started[n] = !slices.ContainsFunc(n.needs, func(needed *node) bool { return !started[needed] })
			return started[n]
		})
		if len(waiting) == before {
			t.Fatalf("%d containers wait for each other", before)
		}
	}
}
