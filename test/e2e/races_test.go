//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
	"pgregory.net/rapid"

	"bulkhead/forkctl/backup"
	"bulkhead/internal/api"
	"bulkhead/internal/fault"
)

// A move is an event as it is drawn, before there are repos and checkpoints to name.
type move struct {
	Action     action
	Repo, Back int // Which of the repos made so far, and which of its checkpoints; 0 is the present.
	Tag        string
	Flag       bool // --no-start or --unmount
}

var moves = rapid.Custom(func(t *rapid.T) move {
	actions := []action{write, fork, read, reset, write, checkpoint, setSecret, fork, remove, undelete, listSecrets, down, write, up, apply, backUp, lift}
	return move{
		// rapid prefers the first choices; the middle of a permutation is less biased.
		Action: rapid.Permutation(actions).Draw(t, "action")[len(actions)/2],
		Repo:   rapid.IntRange(0, 7).Draw(t, "repo"), Back: rapid.IntRange(0, 7).Draw(t, "back"),
		Tag: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "tag"), Flag: rapid.Bool().Draw(t, "flag"),
	}
})

// A trial is one grand, and the clients that work on it and its forks at once.
type trial struct {
	grand string
	store backup.Target
	began time.Time

	mu          sync.Mutex
	repos       []string
	checkpoints map[string][]string
	moves       int
	history     []porcupine.Operation
	surprises   []string
}

// Each word is a file of its own, so that an apply can take one without a conflict. Each word that may be lifted is
// a variable in an env file of its own.
const (
	printWords    = `for file in W*; do [ ! -e "$file" ] || cat "$file"; done`
	writeEnvFiles = `for n in $(seq %d); do echo "W$n=lifted-value-$n" >.W$n.env; done; sync .W* .`
	readBackup    = `restic restore --quiet "$0" --include /repo --target "$0" >&2; cd "$0/repo"; ` + printWords
)

// races runs random clients against the daemon, and checks what they saw against the models.
// It prints how often each action succeeded.
func (h *host) races(ts *script, _ []string) {
	const clients, movesEach = 4, 16
	for name, value := range map[string]string{"checks": "3", "seed": "1", "nofailfile": "true", "shrinktime": "0s"} {
		if os.Getenv("RAPID_"+strings.ToUpper(name)) == "" {
			ts.Check(flag.Set("rapid."+name, value))
		}
	}
	store := backup.Target{Location: ts.MkAbs("backups"), Env: map[string]string{"RESTIC_PASSWORD": "a password"}}
	ts.Setenv("RESTIC_REPOSITORY", store.Location)
	ts.Setenv("RESTIC_PASSWORD", store.Env["RESTIC_PASSWORD"])
	ts.Check(ts.Exec("restic", "init", "--quiet"))
	trials, succeeded := 0, map[action]int{}
	rapid.Check(h.script, func(t *rapid.T) {
		plans := rapid.SliceOfN(rapid.SliceOfN(moves, movesEach, movesEach), clients, clients).Draw(t, "plans")
		trials++
		grand := fmt.Sprint("grand", trials)
		ts.Check(ts.Exec("bulkhead", "repo", "create", grand, "--size=200M", ts.Getenv("ENCRYPTION")))
		ts.Check(ts.Exec("bulkhead", "term", "connect", "-r", grand, "-c", fmt.Sprintf(writeEnvFiles, clients*movesEach)))
		r := &trial{grand: grand, store: store, began: time.Now(), repos: []string{grand}, checkpoints: map[string][]string{}}
		r.run(plans)
		var log strings.Builder
		for i, op := range r.history {
			e := op.Input.(event)
			if e.Backup != "" {
				ts.Check(ts.Exec("bash", "-ec", readBackup, e.Backup))
				e.Seen = words(ts.ReadFile("stdout"))
				r.history[i].Input = e
			}
			fmt.Fprintf(&log, "%v to %v: %+v\n", time.Duration(op.Call), time.Duration(op.Return), e)
			if e.Failure == "" {
				succeeded[e.Action]++
			}
		}
		if len(r.surprises) > 0 {
			t.Fatalf("%s\n\n%s", strings.Join(r.surprises, "\n"), &log)
		}
		for _, m := range models {
			if !m.explains(grand, r.history) {
				t.Fatalf("no order of these calls explains the %s that they saw:\n%s", m.name, &log)
			}
		}
	})
	ts.Check(json.NewEncoder(ts.Stdout()).Encode(succeeded))
}

func (r *trial) run(plans [][]move) {
	var all sync.WaitGroup
	for _, plan := range plans {
		all.Go(func() {
			for _, m := range plan {
				if e := r.aim(m); e.Action == apply {
					r.review(e)
				} else {
					r.perform(e, m.Flag)
				}
			}
		})
	}
	all.Wait()

	// With nothing else under way, whatever exists has to answer.
	r.perform(event{Action: undelete, Repo: r.grand}, false)
	for _, repo := range r.repos {
		closing := []action{read, listSecrets, remove}
		if repo == r.grand {
			closing = slices.Insert(closing, 0, backUp) // Also after backups that were interrupted.
		}
		for _, last := range closing {
			if e := r.perform(event{Action: last, Repo: repo}, false); e.Failure != "" && e.Failure != fault.NotFound {
				r.surprises = append(r.surprises, fmt.Sprintf("at the end: %+v", e))
			}
		}
	}
}

// review writes a word in a fork, takes a diff, and applies the word to the parent if the diff has it.
func (r *trial) review(e event) {
	r.perform(event{Action: write, Repo: e.Source, Word: e.Word}, false)
	if seen := r.perform(event{Action: diff, Repo: e.Source}, false); slices.Contains(strings.Fields(seen.Seen), e.Word) {
		e.Digest = seen.Digest
		r.perform(e, false)
	}
}

func (r *trial) aim(m move) event {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := event{Action: m.Action, Repo: r.repos[m.Repo%len(r.repos)]}
	if slices.Contains([]action{setSecret, undelete, backUp, lift}, m.Action) {
		e.Repo = r.grand
	}
	known := r.checkpoints[e.Repo]
	r.moves++
	word := fmt.Sprint("W", r.moves)
	switch m.Action {
	case write, setSecret, lift:
		e.Word = word
	case apply:
		newest := r.repos[len(r.repos)-1]
		if newest == r.grand {
			return event{Action: fork, Repo: r.grand, Child: r.grand + ":" + m.Tag}
		}
		e.Repo, e.Source, e.Word = newest[:strings.LastIndex(newest, ":")], newest, word
	case fork:
		e.Child = e.Repo + ":" + m.Tag
		e.From = append([]string{""}, known...)[m.Back%(len(known)+1)]
	case reset:
		if len(known) == 0 {
			return event{Action: checkpoint, Repo: e.Repo}
		}
		e.From = known[m.Back%len(known)]
	}
	return e
}

func (r *trial) perform(e event, flag bool) event {
	began := time.Since(r.began)
	err := e.send(flag, r.store)
	ended := time.Since(r.began)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		e.Failure = fault.Explain(err, "").Code
		if !slices.Contains([]fault.Code{fault.NotFound, fault.Exists, fault.Busy}, e.Failure) || strings.Contains(err.Error(), "context canceled") {
			r.surprises = append(r.surprises, fmt.Sprintf("%+v: %v", e, err))
		}
	} else if e.Child != "" {
		r.checkpoints[e.Child] = []string{"start"}
		if !slices.Contains(r.repos, e.Child) {
			r.repos = append(r.repos, e.Child)
		}
	} else if e.Made != "" {
		r.checkpoints[e.Repo] = append(r.checkpoints[e.Repo], e.Made)
	}
	r.history = append(r.history, porcupine.Operation{Input: e, Call: int64(began), Return: int64(ended)})
	return e
}

// send makes the call, and notes its answer in e.
func (e *event) send(flag bool, store backup.Target) (err error) {
	named, none := api.Named{Name: e.Repo}, api.Attachments{}
	switch e.Action {
	case write:
		err = e.shell(fmt.Sprintf("echo %s >%[1]s && sync %[1]s .", e.Word))
	case read:
		err = e.shell(printWords)
	case setSecret:
		input, _ := json.Marshal(api.SecretInput{Value: &api.SecretValue{Bytes: []byte("value of " + e.Word)}})
		claim := api.SecretClaim{SecretKey: api.SecretKey{Named: named, Key: e.Word}, RotateSecret: true}
		_, err = call(api.SecretSet, api.SecretSetParams{SecretClaim: claim}, api.Attachments{Stdin: bytes.NewReader(input)})
	case listSecrets:
		var secrets []api.Secret
		secrets, err = call(api.SecretList, named, none)
		for _, secret := range secrets {
			e.Seen = words(e.Seen, secret.Key)
		}
	case fork:
		_, err = call(api.RepoFork, api.ForkParams{Parent: e.Repo, Tag: e.Child[len(e.Repo)+1:], At: e.From, NoStart: flag}, none)
	case checkpoint:
		var made api.Checkpoint
		made, err = call(api.RepoCheckpoint, api.CheckpointParams{Named: named}, none)
		e.Made = made.ID
	case reset:
		var result api.Reset
		result, err = call(api.RepoReset, api.ResetParams{Named: named, To: e.From, Secrets: api.SecretsCheckpoint}, none)
		e.Made = result.Replaced.ID
	case diff:
		var changes api.Diff
		changes, err = call(api.RepoDiff, api.DiffParams{Named: named}, none)
		e.Digest = changes.Digest
		for _, file := range changes.Files {
			if _, added, found := strings.Cut(file.Hunks, "\n+"); found {
				e.Seen = words(e.Seen, added)
			}
		}
	case apply:
		_, err = call(api.RepoApply, api.ApplyParams{Named: api.Named{Name: e.Source}, Digest: e.Digest, Path: []string{e.Word}}, none)
		if err != nil && strings.Contains(err.Error(), "has no parent") { // It was deleted.
			err = fault.Errorf(fault.NotFound, "%v", err)
		}
	case backUp:
		var made api.BackupResult
		input, _ := json.Marshal(store)
		made, err = call(api.RepoBackup, api.BackupParams{Named: named, To: store.Location, Keep: "all"}, api.Attachments{Stdin: bytes.NewReader(input)})
		e.Backup = made.Snapshot
	case lift:
		_, err = call(api.SecretLift, api.LiftParams{Named: named, From: "." + e.Word + ".env", Key: []string{e.Word}}, none)
	case remove:
		_, err = call(api.RepoDelete, api.DeleteParams{Named: named, Confirm: e.Repo}, none)
	case undelete:
		_, err = call(api.RepoUndelete, api.UndeleteParams{InTrash: api.InTrash{Name: e.Repo}}, none)
	case up:
		_, err = call(api.RepoUp, named, none)
	case down:
		_, err = call(api.RepoDown, api.DownParams{Named: named, Unmount: flag}, none)
	}
	return err
}

func (e *event) shell(command string) error {
	printed, code, err := inSandbox(e.Repo, command)
	const killed = 128
	switch {
	case err != nil:
		return err
	case code > killed:
		return fault.Errorf(fault.Busy, "its repo was stopped")
	case code != 0:
		return fmt.Errorf("exit code %d", code)
	}
	e.Seen = words(printed)
	return nil
}
