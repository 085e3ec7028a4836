package dockerfile_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"bulkhead/proxy/dockerfile"
	"bulkhead/proxy/request"
)

const (
	pinned   = "sha256:0123"
	prologue = "LABEL owner=ann"
	sample   = "# escape=`\nARG BASE=busybox\nFROM $BASE AS One\nRUN echo a `\n  # note\n  b\nFROM one\nCOPY --from=alpine /a /b\nCOPY --from=one [\"/a b\", \"/c\"]\n"
)

func rebuild(file *dockerfile.File) (string, error) {
	return file.Rebuild(dockerfile.Build{Prologue: prologue, Pin: func(string, bool) (string, error) { return pinned, nil }})
}

// rebuiltContext returns the Dockerfile that the daemon would get.
func rebuiltContext(name, text string) (rebuilt string, _ error) {
	var upload, forwarded bytes.Buffer
	archive := tar.NewWriter(&upload)
	err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))})
	_, _ = io.WriteString(archive, text) // Close reports a failure.
	if err := errors.Join(err, archive.Close(), dockerfile.RewriteContext(&forwarded, &upload, name, rebuild)); err != nil {
		return "", err
	}
	err = request.EachEntry(&forwarded, func(header *tar.Header, content io.Reader) error {
		data, err := io.ReadAll(content)
		if header.Name == dockerfile.Name {
			rebuilt = string(data)
		}
		return err
	})
	return rebuilt, err
}

func TestDockerfilesAsPeopleSaveThem(t *testing.T) {
	const want = "# escape=`\nARG BASE=busybox\nFROM " + pinned + " AS one\n" + prologue + "\nRUN echo a   b\nFROM one\n" + prologue +
		"\nCOPY --from=" + pinned + ` ["/a","/b"]` + "\n" + `COPY --from=0 ["/a b","/c"]` + "\n"
	for name, text := range map[string]string{
		"Dockerfile": sample, "my app/Web.DOCKERFILE": sample, "crlf": strings.ReplaceAll(sample, "\n", "\r\n"), "bom": "\ufeff" + sample,
	} {
		if got, err := rebuiltContext(name, text); err != nil || got != want {
			t.Errorf("%s: %v\n got %q\nwant %q", name, err, got, want)
		}
	}
	if _, err := rebuiltContext("Dockerfile", "\xff\xfeF\x00R\x00"); err == nil || !strings.Contains(err.Error(), "UTF-16") {
		t.Errorf("got %v", err)
	}
}

// FuzzRebuild reads the result as the daemon would: it has one instruction a line, and reads no image that is not pinned.
func FuzzRebuild(f *testing.F) {
	for _, text := range []string{
		sample, "FROM scratch\nADD a \\\n b\nONBUILD RUN x\n", "from --platform=linux a as b\ncopy --chown=1 --from=b . .\nFROM B\nCOPY --from=0 a b",
		"FROM a\nRUN x\\ \n\nFROM b\nRUN <<E\nFROM c\nE\n", "FROM a\nADD http://a /\n",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rebuilt, err := rebuiltContext("Dockerfile", text)
		if err != nil {
			return
		}
		parsed, err := parser.Parse(strings.NewReader(rebuilt))
		if err != nil {
			return // The daemon builds nothing.
		}
		steps := parsed.AST.Children
		if len(steps) != strings.Count(rebuilt, "\n")-1 {
			t.Fatalf("%q became %q, in which a line is not an instruction", text, rebuilt)
		}
		stages := map[string]bool{pinned: true, "scratch": true}
		for i, step := range steps {
			switch instruction := strings.ToUpper(step.Value); {
			case instruction == "FROM":
				if !stages[step.Next.Value] || steps[i+1].Original != prologue {
					t.Fatalf("%q became %q, with the stage %q", text, rebuilt, step.Original)
				}
				if as := step.Next.Next; as != nil {
					stages[as.Next.Value] = true
				}
			case instruction == "ADD" && step.Next != nil && step.Next.Next != nil && strings.HasPrefix(step.Next.Value, "http://"):
				t.Fatalf("%q became %q, which downloads", text, rebuilt)
			case instruction == "COPY":
				for _, flag := range step.Flags {
					if source, ok := strings.CutPrefix(flag, "--from="); ok && source != pinned && strings.Trim(source, "-0123456789") != "" {
						t.Fatalf("%q became %q, which copies from %q", text, rebuilt, source)
					}
				}
			}
		}
	})
}
