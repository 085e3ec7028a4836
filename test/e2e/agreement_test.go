//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"bulkhead/forkctl/catalog"
	"bulkhead/internal/api"
)

// settledRepos lists the repos and the trash, and fails while an operation is under way. It starts the daemon.
func settledRepos(ts *script) (repos []api.Repo, _ error) {
	out, err := quietly(ts, "bulkhead repo list -o json; bulkhead repo list --trash -o json")
	for lists := json.NewDecoder(strings.NewReader(string(out))); err == nil && lists.More(); {
		var list struct{ Data []api.Repo }
		err = lists.Decode(&list)
		repos = append(repos, list.Data...)
	}
	for _, repo := range repos {
		if !slices.Contains([]string{"running", "stopped", "deleted"}, repo.State) {
			return nil, fmt.Errorf("%s is %s", repo.Name, repo.State)
		}
	}
	return repos, err
}

// listHoldings prints a line for each thing on the host that belongs to some repo.
const listHoldings = `
cd "$BULKHEAD_ROOT"
find . -maxdepth 3 ! -path './mounts/*/*' -printf 'file %P\n'
find mounts -mindepth 2 -maxdepth 2 -name apply -printf 'stage %P\n'
find "$BULKHEAD_RUNDIR"/{cells,docker} -mindepth 1 -maxdepth 1 -printf '%p\n' | sed 's|.*/\(.*\)/|\1 |'
find /sys/fs/cgroup -name 'bulkhead-*-*' -prune -printf 'cgroup %f\n'
ls /sys/class/net | sed -n 's/^bulkhead/link /p'
nft list tables | sed -n 's/^table [a-z0-9]* bulkhead\([0-9]\)/table \1/p'
ps -e -o stat=,comm= | awk '$1 !~ /^Z/ && $2 ~ /^(dockerd|restic|mkfs.*)$/ { print "process", $2, ++count[$2] }'
grep -E '"msg":"(recover|.*rebuilt|remove a stray).*' daemon.log | sed 's/^/log /' || true
`

var ownersName = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(\.[a-z0-9-]{5,})?`)

// catalogAgreesWithDisk holds if the host has all that the listed repos need, and nothing of any other.
func catalogAgreesWithDisk(ts *script) error {
	repos, err := settledRepos(ts)
	if err != nil {
		return err
	}
	images, needed, cells := map[string]bool{}, map[string]bool{}, 0
	for _, repo := range repos {
		var stored struct{ Entry struct{ Repo catalog.Repo } }
		content, err := os.ReadFile(filepath.Join(ts.Getenv("BULKHEAD_ROOT"), "pool/records", repo.GUID+".json"))
		if err != nil || json.Unmarshal(content, &stored) != nil || stored.Entry.Repo.Name != repo.Name || stored.Entry.Repo.Intent != "" {
			return fmt.Errorf("the pool's record of %s is %q", repo.Name, content)
		}
		images[repo.GUID] = true
		for _, checkpoint := range stored.Entry.Repo.Checkpoints {
			images[repo.GUID+"."+checkpoint.ID] = true
		}
		short := strings.ReplaceAll(repo.GUID, "-", "")[:12]
		if repo.State != "deleted" {
			needed["docker "+short+".sock"] = true
		}
		if repo.State != "running" {
			continue
		}
		cells++
		needed["cells "+short], needed["cgroup bulkhead-"+repo.GUID], needed[fmt.Sprint("process dockerd ", cells)] = true, true, true
		if repo.Kind == "grand" {
			needed[fmt.Sprint("link ", repo.NetworkID)], needed[fmt.Sprint("table ", repo.NetworkID)] = true, true
		}
	}
	for image := range images {
		needed["file pool/images/"+image] = true
	}

	out, err := quietly(ts, listHoldings)
	if err != nil {
		return err
	}
	missing := maps.Clone(needed)
	var surplus []string
	for line := range strings.SplitSeq(strings.TrimSpace(string(out)), "\n") {
		delete(missing, line)
		owner := strings.TrimSuffix(ownersName.FindString(line), ".programs") // That transcript is its repo's.
		isFile := strings.HasPrefix(line, "file ") && !strings.Contains(line, ".tmp-") && (owner == "" || images[owner])
		if !needed[line] && !isFile {
			surplus = append(surplus, line)
		}
	}
	if len(missing)+len(surplus) > 0 {
		return fmt.Errorf("missing: %q\nleft over: %q", slices.Sorted(maps.Keys(missing)), surplus)
	}
	return nil
}
