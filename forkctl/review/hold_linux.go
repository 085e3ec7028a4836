package review

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"bulkhead/forkctl/hooks"
	"bulkhead/internal/text"
	"bulkhead/secretsfs/detect"
)

// Hold is why a change is not carried unless it is named, or not at all.
type Hold string

// What is carried only when named.
const (
	HookFile    Hold = "hook file"
	ComposeFile Hold = "compose file"
	Dockerfile  Hold = "Dockerfile"
	EnvFile     Hold = "environment file"
	Symlink     Hold = "symlink"
	SetID       Hold = "setuid or setgid"
	Written     Hold = "containers write here"
	TooLarge    Hold = "too large to show"
	Credential  Hold = "adds a likely credential"
	Obscured    Hold = "text that became binary"
	Ignored     Hold = "ignored by git"
	// Reverted is a path that an earlier apply carried, and that is back as it was at the starting point.
	Reverted Hold = "taken back since an earlier apply"
)

// What is never carried.
const (
	Git     Hold = "git's own files"
	Special Hold = "not a file, folder or symlink"
	TooDeep Hold = "too deep to compare"
)

// IsFinal reports whether naming the path makes no difference.
func (h Hold) IsFinal() bool { return h == Git || h == Special || h == TooDeep }

var (
	composeName    = regexp.MustCompile(`(?i)(^|[._-])compose([._-].*)?\.(ya?ml|json)$`)
	dockerfileName = regexp.MustCompile(`(?i)(^|[._-])(docker|container)file($|[._-])|\.dockerignore$`)
	envName        = regexp.MustCompile(`(?i)^\.env|\.env($|\.)`)
	// Compose can be pointed at files of any name.
	composeContent    = regexp.MustCompile(`(?m)^["']?(services|include)["']?[ \t]*:`)
	dockerfileContent = regexp.MustCompile(`\A(\s*(#.*|(?i:arg)[ \t].*)\n)*\s*(FROM[ \t]+\S|from[ \t]+\S+([ \t]+(?i:as)[ \t]+\S+)?\s*\n)`)
)

func holdByName(unsafePath string) Hold {
	switch name := path.Base(unsafePath); {
	case hooks.IsFileName(name):
		return HookFile
	case composeName.MatchString(name):
		return ComposeFile
	case dockerfileName.MatchString(name):
		return Dockerfile
	case envName.MatchString(name):
		return EnvFile
	default:
		return ""
	}
}

func holdByContent(content []byte) Hold {
	switch head := text.Decode(content[:min(len(content), 16<<10)]); {
	case isBinary(head):
		return ""
	case (bytes.Contains(head, []byte("services")) || bytes.Contains(head, []byte("include"))) && composeContent.Match(head):
		return ComposeFile
	case dockerfileContent.Match(head):
		return Dockerfile
	default:
		return ""
	}
}

func (f *Files) hold(c Change, old, now []byte) Hold {
	var runs Hold
	if c.Old.hasContent() || c.New.hasContent() {
		runs = cmp.Or(holdByName(c.Path), f.roles.holdOf(c.Path), holdByContent(old), holdByContent(now))
	}
	switch {
	case c.New.isSpecial() || c.Old.isSpecial():
		return Special
	case c.ignored:
		return Ignored
	case c.New.isSymlink() || c.Old.isSymlink():
		return Symlink
	case c.New.isFile() && c.New.Mode&(unix.S_ISUID|unix.S_ISGID) != 0:
		return SetID
	case runs != "":
		return runs
	case (c.Unread || c.Long) && c.New.Exists():
		return TooLarge
	case c.Old.isFile() && !isBinary(old) && isBinary(now):
		return Obscured
	case !c.Binary && addsCredential(c.Path, old, now):
		return Credential
	case innermost(f.Written, c.Path) != "":
		return Written
	default:
		return ""
	}
}

func addsCredential(unsafePath string, old, now []byte) bool {
	old = text.Decode(old)
	return slices.ContainsFunc(detect.InFile(unsafePath, text.Decode(now)), func(hit detect.Hit) bool { return !bytes.Contains(old, []byte(hit.Value)) })
}

// gitFolder returns the part of a path up to its first .git, in any letter case.
func gitFolder(unsafePath string) (string, bool) {
	end := 0
	for name := range strings.SplitSeq(unsafePath, "/") {
		if end += len(name) + 1; strings.EqualFold(name, ".git") {
			return unsafePath[:end-1], true
		}
	}
	return "", false
}

// within reports whether a clean path is folder or lies beneath it.
func within(unsafePath, folder string) bool {
	rest, found := strings.CutPrefix(unsafePath, folder)
	return folder == "." || found && (rest == "" || rest[0] == '/')
}

// innermost returns the deepest of the sorted paths that holds a path, or "".
func innermost(sorted []string, unsafePath string) string {
	for ; ; unsafePath = path.Dir(unsafePath) {
		if _, found := slices.BinarySearch(sorted, unsafePath); found {
			return unsafePath
		}
		if unsafePath == "." {
			return ""
		}
	}
}
