package agent

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// gitConfig gives way to a ~/.gitconfig that is mounted, and to the repo's own settings.
const gitConfig = ".config/git/config"

var quoteForGit = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace

// bringGitIdentity passes on the name and address under which the caller commits in dir, and no other setting of git's.
func (k *Kit) bringGitIdentity(dir string) {
	var lines strings.Builder
	for _, key := range []string{"name", "email"} {
		said, _ := exec.Command("git", "-C", cmp.Or(dir, "."), "config", "user."+key).Output() // It may be unset, or git missing.
		if value := cmp.Or(os.Getenv("GIT_AUTHOR_"+strings.ToUpper(key)), strings.TrimSpace(string(said))); value != "" {
			fmt.Fprintf(&lines, "\t%s = \"%s\"\n", key, quoteForGit(value))
		}
	}
	if lines.Len() > 0 {
		k.generated[gitConfig] = []byte("[user]\n" + lines.String())
	}
}
