// Agent measures what `bulkhead agent` adds to a real agent's start, and what a session adds to a keystroke's echo.
// The agents have an empty home and made-up keys, and their model is a mock.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/testhost/internet"
	"bulkhead/internal/testhost/mockmodel"
)

const modelURL = "http://model.example.com"

var (
	rounds     = flag.Int("rounds", 9, "how many times each contender runs")
	keystrokes = flag.Int("keystrokes", 500, "how many keys a round types")
	only       = flag.String("agents", "claude codex gemini opencode", "the agents to start; none leaves only the echo")
)

// headless are the arguments with which each agent takes a prompt.
var headless = map[string][]string{"claude": {"-p"}, "codex": {"exec", "--skip-git-repo-check"}, "gemini": {"-p"}, "opencode": {"run"}}

func main() { measure.Main(run) }

func run(dir string) error {
	fixtures := measure.Fixtures(dir)
	outside := internet.Start(fixtures, dir)
	defer outside.Stop(fixtures)
	asked := make(chan time.Time, 100)
	go func() { // It ends with the listener.
		_ = http.Serve(outside.Listen(fixtures, "80"), mockmodel.Handler(func(string, []byte) { asked <- time.Now() }))
	}()
	programs, err := filepath.Abs(".cache/agents/node_modules/.bin")
	if err != nil {
		return err
	}
	if err := measure.Run("bulkhead", "repo", "create", "shop", "--no-encrypt"); err != nil {
		return err
	}

	fmt.Print("\n| To the first request, ms | `bulkhead agent` | The fork | The program alone | Added | Target |\n|---|--:|--:|--:|--:|---|\n")
	for name := range strings.FieldsSeq(*only) {
		s := start{dir: dir, program: filepath.Join(programs, name), asked: asked}
		if _, err := s.inFork(-1); err != nil { // The first run copies the program.
			return err
		}
		took, err := measure.Medians(*rounds, s.inFork, forkAlone, s.alone)
		if err != nil {
			return err
		}
		printAdded(name, took, 500)
	}

	fmt.Print("\n| A keystroke's echo, ms | In a session | In a plain terminal | Added | Target |\n|---|--:|--:|--:|---|\n")
	const echo = "stty raw -echo; printf .; exec cat"
	if err := measure.Run("bulkhead", "repo", "fork", "shop", "--tag", "echo"); err != nil {
		return err
	}
	took, err := measure.Medians(*rounds, typing("bulkhead", "term", "connect", "shop:echo", "-c", echo), typing("bash", "-c", echo))
	if err == nil {
		printAdded("median", took, 1)
	}
	return err
}

// printAdded takes the others from the first figure.
func printAdded(title string, figures []float64, target float64) {
	added, cells := 2*figures[0], ""
	for _, figure := range figures {
		added, cells = added-figure, cells+measure.Round(figure)+" | "
	}
	verdict := map[bool]string{true: "met", false: "**missed**"}[added <= target]
	fmt.Printf("| %s | %s%.3g | at most %g: %s |\n", title, cells, added, target, verdict)
}

func forkAlone(int) (float64, error) {
	took, err := measure.Timed(func(int) error { return measure.Run("bulkhead", "repo", "fork", "shop", "--tag", "run") })(0)
	return took, errors.Join(err, removeFork())
}

func removeFork() error { return measure.Run("bulkhead", "repo", "delete", "shop:run", "--purge") }

// start times one agent, each time with a new home, as it has in a new fork.
type start struct {
	dir, program string
	asked        chan time.Time
}

func (s start) inFork(int) (float64, error) {
	took, err := s.time("bulkhead", "agent", "-r", "shop", "--tag", "run", "--")
	return took, errors.Join(err, removeFork())
}

func (s start) alone(int) (float64, error) { return s.time() }

func (s start) time(before ...string) (float64, error) {
	home, err := os.MkdirTemp(s.dir, "home")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(home)
	if _, err := measure.Shell(settings, home, modelURL); err != nil {
		return 0, err
	}
	argv := slices.Concat(before, []string{s.program}, headless[filepath.Base(s.program)], []string{"hello"})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = home, []string{
		"HOME=" + home, "PATH=" + os.Getenv("PATH"), "BULKHEAD_ROOT=" + os.Getenv("BULKHEAD_ROOT"), "BULKHEAD_RUNDIR=" + os.Getenv("BULKHEAD_RUNDIR"),
		"ANTHROPIC_API_KEY=made-up-key", "ANTHROPIC_BASE_URL=" + modelURL, "CODEX_API_KEY=made-up-key",
		"GEMINI_API_KEY=made-up-key", "GOOGLE_GEMINI_BASE_URL=" + modelURL, "GEMINI_MODEL=gemini-2.5-pro",
		// The program alone is spared what the profiles spare it.
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "GEMINI_CLI_TRUST_WORKSPACE=true", "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1",
	}
	for len(s.asked) > 0 {
		<-s.asked
	}
	began := time.Now()
	if said, err := cmd.CombinedOutput(); err != nil || len(s.asked) == 0 {
		return 0, fmt.Errorf("%q made %d requests: %w\n%s", argv, len(s.asked), err, said)
	}
	return measure.Milliseconds((<-s.asked).Sub(began)), nil
}

const settings = `cd "$1"; mkdir -p .codex .gemini .config/opencode
echo "openai_base_url = '$2/v1'" >.codex/config.toml
echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}' >.gemini/settings.json
echo '{"enabled_providers": ["anthropic"], "provider": {"anthropic": {"options": {"baseURL": "'"$2"'/v1"}}}}' >.config/opencode/opencode.json`

// typing gives the median time from a key to its echo by a program on a terminal.
func typing(argv ...string) measure.Contender {
	return func(int) (float64, error) {
		cmd := exec.Command(argv[0], argv[1:]...)
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 200})
		if err != nil {
			return 0, err
		}
		defer terminal.Close()
		defer func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() }() // It ends by that signal.
		key := []byte{'x'}
		if _, err := io.ReadFull(terminal, key); err != nil {
			return 0, err
		}
		time.Sleep(100 * time.Millisecond) // The client may have yet to leave line mode.
		took := make([]float64, *keystrokes)
		for i := range took {
			time.Sleep(2 * time.Millisecond) // Every process on the way goes idle, as between real keys.
			began := time.Now()
			_, writeErr := terminal.Write(key)
			if _, err := io.ReadFull(terminal, key); err != nil || writeErr != nil {
				return 0, errors.Join(err, writeErr)
			}
			took[i] = measure.Milliseconds(time.Since(began))
		}
		return measure.Median(took), nil
	}
}
