package detect

import (
	"bytes"
	"path"
	"strings"

	"bulkhead/internal/lazy"
)

// syntax says how a file writes values.
type syntax int

const (
	// prose is any other text, such as notes and logs. A value ends at a space.
	prose syntax = iota
	// code has its literals in quotes. Anything else is an expression.
	code
	// shell expands $names outside single quotes, and ends a value at a space.
	shell
	// settings have a value on the rest of its line.
	settings
	// directives are settings that may have just a space between name and value.
	directives
)

// role says how likely a file is to hold real credentials, from most to least.
type role int

const (
	configuration role = iota
	ordinary
	// sample is tests, examples and translations.
	sample
	// thirdParty is installed code, in which only an issuer's token counts.
	thirdParty
	// thirdPartySample is the tests and manuals of installed code, in which nothing does.
	thirdPartySample
)

type place struct {
	syntax syntax
	role   role
	// installed is set for every file of a package, including the settings in which names still count.
	installed bool
	// unnamed is set for text whose file is not known, and which may so be code or a sample.
	unnamed bool
}

var variablePlace = place{syntax: shell, role: configuration}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	codeExtensions = wordSet(`.php .inc .phtml .py .pyi .rb .rake .erb .js .mjs .cjs .jsx .ts .mts .cts .tsx .vue .svelte .astro .go .java .kt .kts .scala .groovy .gradle
		.cs .vb .fs .c .h .cc .cpp .hpp .m .rs .swift .dart .pl .pm .lua .r .ex .exs .erl .clj .hs .ps1 .sql .tf .hcl .nix .html .htm .twig .css .scss .less .map .svg .ipynb
		.graphql .proto .prisma .rego .vim .el .tcl`)
	shellExtensions    = wordSet(`.sh .bash .zsh .ksh .fish .envrc .bashrc .zshrc .profile .bash_profile .mk .bat .cmd .service .cron`)
	settingsExtensions = wordSet(`.env .yml .yaml .json .jsonc .json5 .toml .ini .cnf .properties .tfvars .tfstate .xml .config .plist .npmrc .yarnrc .pypirc .s3cfg .boto
		.gitconfig .git-credentials .secret .secrets .neon`)
	directiveExtensions = wordSet(`.conf .cfg .cf .acl .netrc .htaccess .msmtprc .fetchmailrc`)
	// copyExtensions are added to a file's name when it is copied or made a template.
	copyExtensions = wordSet(`.bak .backup .old .orig .save .local .prod .production .j2 .tmpl .tpl .template .example .sample .dist .default`)

	shellName     = lazy.Regexp(`^(bulkheadfile|rediaccfile|makefile|justfile|procfile|crontab)$|_history$|(^|\.)(docker|container)file($|\.)`)
	settingsName  = lazy.Regexp(`^\.?env($|[._-])|^\.?(credentials|config|secrets|environment|kubeconfig)$`)
	directiveName = lazy.Regexp(`^(_netrc|caddyfile|msmtprc)$`)
	// configCode is source code that is mostly settings.
	configCode = lazy.Regexp(`(^|/)(config|conf|settings|initializers)/([^/]+/)?[^/]+$|(^|[/._-])(config|configuration|conf|settings|localsettings|secrets|credentials|env)([._-][a-z]+)?\.[a-z]+$|\.(sql|tf|hcl)$`)

	sampleFolders = wordSet(`test tests __tests__ testdata testing spec specs e2e cypress fixtures __fixtures__ mocks __mocks__ __snapshots__ example examples samples
		locale locales i18n l10n lang langs languages translations intl`)
	sampleName = lazy.Regexp(`[._-](examples?|sample|dist|template|test|tests|spec|stories)(\.|$)|^(test_|conftest\.|example[._-])|\.snap$`)
	// notSettings have the names of settings with prose or versions for values: translations, manifests and bundles.
	notSettings = lazy.Regexp(`[._-](lock|min)(\.|$)|^(package|composer)\.json$|\.(po|pot|xlf|xliff|arb|resx|map)$|` +
		`^(messages|strings)[._]|^[a-z]{2}[_-][a-z]{2}\.(json|ya?ml)$|^(ar|cs|da|de|el|en|es|fi|fr|he|hu|it|ja|ko|nl|pl|pt|ro|ru|sv|tr|uk|zh)([_-][a-z]{2,4})?\.`)

	manual = lazy.Regexp(`(^|/)(docs?|man)/|\.(md|rst|pod)$`)

	packageFolders = wordSet(`node_modules bower_components site-packages dist-packages __pycache__ gems wp-includes wp-admin .npm .yarn .pnpm-store .cargo .rustup .m2 .gradle .nuget`)
	// packagePaths are where distributions and languages install. Images keep their own files under /usr too, so it is not all of that.
	packagePaths = lazy.Regexp(`^(usr/(local/)?(lib|lib64|libexec|include|go)|usr/s?bin|lib64|lib/(systemd|modules|udev|apk|[^/]*-linux-[^/]*)|var/lib/(dpkg|apt|rpm))/|^usr/(local/)?share/|(^|/)(pkg/mod|lib/python[\d.]+)/|(^|/)vendor/[^/]+/`)
	ownUnderUsr  = lazy.Regexp(`^usr/(local/)?(share/(nginx|caddy)|(share|lib)/[^/]+/(config|conf|data))/`)
)

// IsThirdParty reports whether a path is in an installed package.
func IsThirdParty(file string) bool { return placeOf(file).installed }

func placeOf(file string) place {
	if file == "" {
		return place{role: sample, unnamed: true}
	}
	file = strings.ToLower(file)
	folder, name := path.Split(file)
	p := place{syntax: syntaxOf(file), role: ordinary}
	if p.syntax > code || (p.syntax == code && configCode.MatchString(file)) {
		p.role = configuration
	}
	isSample := sampleName.MatchString(name)
	p.installed = packagePaths.MatchString(file) && !ownUnderUsr.MatchString(file)
	for part := range strings.SplitSeq(folder, "/") {
		isSample, p.installed = isSample || sampleFolders[part], p.installed || packageFolders[part]
	}
	switch {
	case p.installed && (isSample || manual.MatchString(file)):
		p.role = thirdPartySample
	case p.installed && (p.syntax < settings || !holdsLogins(file)):
		p.role = thirdParty
	case p.installed || isSample || notSettings.MatchString(name):
		p.role = sample
	}
	return p
}

var envLines = lazy.Regexp(`^\x{FEFF}?(?:\s*(?:#.*|(?:export )?[A-Z_][A-Z\d_]*=.*)(?:\n|$))+\s*$`)

// isEnvFile tells from its first lines whether a text whose name is not known is a list of variables.
func isEnvFile(content []byte) bool {
	const enough = 4096
	if len(content) > enough {
		content = content[:bytes.LastIndexByte(content[:enough], '\n')+1]
	}
	return envLines().Match(content) && firstVariable().Match(content)
}

var firstVariable = lazy.Regexp(`(?m)^\x{FEFF}?(?:export )?[A-Z_][A-Z\d_]*=`)

// holdsLogins is true of the files in which an installer or its user may have left a login.
func holdsLogins(file string) bool {
	name := path.Base(file)
	return strings.HasPrefix(name, ".") || name == "auth.json" || name == "npmrc" || strings.HasSuffix(file, ".git/config")
}

func syntaxOf(file string) syntax {
	name := strings.TrimSuffix(path.Base(file), "~")
	for copyExtensions[path.Ext(name)] && path.Ext(name) != name {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	switch extension := path.Ext(name); {
	case codeExtensions[extension] || name == "jenkinsfile" || name == "vagrantfile":
		return code
	case shellExtensions[extension] || shellName.MatchString(name):
		return shell
	case directiveExtensions[extension] || directiveName.MatchString(name):
		return directives
	case settingsExtensions[extension] || settingsName.MatchString(name):
		return settings
	case extension == "" && (strings.Contains("/"+file, "/etc/default/") || strings.Contains("/"+file, "/cron")):
		return shell
	}
	return prose
}
