package isolate

import (
	"os"
	"path/filepath"
	"strings"

	"bulkhead/internal/lazy"
)

// programFiles are the files in /etc that programs under /usr cannot do without. They hold the
// programs' own tables and defaults. Files that say something of the host or may hold a login, such as
// php.ini, Java's net.properties and management folder, or Maven's settings.xml, are left out.
var programFiles = []string{
	"/etc/java*/jvm*.cfg", "/etc/java*/logging.properties", "/etc/java*/swing.properties", "/etc/java*/psfont*",
	"/etc/java*/security/java.security", "/etc/java*/security/*.policy", "/etc/java*/security/policy/*/*.policy",
	"/etc/java*/security/nss.cfg", "/etc/java*/security/blocked.certs", "/etc/java*/security/public_suffix_list.dat",
	"/etc/maven/m2.conf", "/etc/maven/logging/*",
	"/etc/fonts/fonts.conf", "/etc/fonts/conf.d/[0-9]*.conf",
	"/etc/R/Renviron", "/etc/R/ldpaths", "/etc/R/Makeconf", "/etc/ImageMagick-*/*.xml", "/etc/groff/*",
	"/etc/mime.types", "/etc/magic", "/etc/papersize", "/etc/debian_version", "/etc/lsb-release",
}

// Of phpFiles, a sandbox gets only the lines that load a module.
var (
	phpFiles  = []string{"/etc/php/*/cli/conf.d/*.ini", "/etc/php.d/*.ini"}
	phpModule = lazy.Regexp(`(?m)^\s*(zend_)?extension\s*=\s*"?[\w./-]+"?`)
)

// Debian's launcher fails without a file here. Chromium's own sandbox needs namespaces, which a sandbox cannot make.
const chromiumFile, chromiumFlags = "/etc/chromium.d/bulkhead", `CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"` + "\n"

// programSettings adds what ordinary tools need in a sandbox's /etc.
func (t *tree) programSettings() {
	eachPublic(programFiles, func(path, content string) { t.file(path, content, 0o644) })
	eachPublic(phpFiles, func(path, content string) {
		t.file(path, strings.Join(phpModule().FindAllString(content, -1), "\n")+"\n", 0o644)
	})
	t.file(chromiumFile, chromiumFlags, 0o644)
}

// eachPublic visits the matching files that every user of the host may read.
func eachPublic(patterns []string, visit func(path, content string)) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern) // The patterns are well formed.
		for _, path := range paths {
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o004 == 0 {
				continue
			}
			if content, err := os.ReadFile(path); err == nil {
				visit(path, string(content))
			}
		}
	}
}
