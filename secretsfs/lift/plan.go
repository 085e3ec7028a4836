// Package lift works out which credentials can move from a compose project's files into the secret
// store without changing what any container gets. It reads through its caller, and writes nothing.
//
// Env files get a reference in place of each value. A file under compose's `secrets` is stored
// whole and replaced by a reference, over which the runtime wrapper mounts the value.
package lift

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"bulkhead/internal/lazy"
	"bulkhead/internal/reference"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/detect"
	"bulkhead/secretsfs/envfile"
)

// Folder is the project's files. Names are slash-separated, from its top.
type Folder interface {
	// Resolve returns the name without symlinks. It fails for one that leaves the folder.
	Resolve(name string) (string, error)
	// ReadUpTo returns the start of a regular file.
	ReadUpTo(name string, limit int64) ([]byte, error)
}

// Stack is one compose project in the folder.
type Stack struct {
	// Dir is where its relative paths start.
	Dir string
	// Render returns the project as YAML, with these variables overridden and its env_file
	// entries unresolved, or nil if it does not load. Further documents may add env_file entries.
	Render func(overrides map[string]string) ([]byte, error)
}

// Request says what to lift.
type Request struct {
	Folder Folder
	Stacks []Stack
	// Unalias returns the path in /repo that a path elsewhere stands for, or else that path.
	Unalias func(string) string
	// File limits the plan to one file. If compose does not know it, it is taken for a file like .env.
	File string
	// Variables are the ones to lift. With none, all that look like credentials are, and the secret files.
	Variables []string
	// EvenIfMounted also lifts from files that a container could read through a bind.
	EvenIfMounted bool
	// Taken are the keys that the store has. A value that is given can be shared by a lifted variable.
	Taken map[string]secretsfs.Secret
}

// Plan lists the changes that lifting would make.
type Plan struct {
	Secrets map[string]secretsfs.Secret
	Changes []Change
	// Kept says why each of the other credentials stays in its file.
	Kept []string
	// Warnings name the containers that will find references in a file.
	Warnings []string
	// Earlier are the keys that the files referred to already.
	Earlier []string
}

// Change is a file's content before and after.
type Change struct {
	Name     string
	Old, New []byte
}

// Keys returns the lifted keys in order.
func (p Plan) Keys() []string { return slices.Sorted(maps.Keys(p.Secrets)) }

// FileError is a file that cannot be read or rewritten. It does not quote the file.
type FileError struct {
	Name string
	Err  error
}

func (e *FileError) Error() string { return fmt.Sprintf("%q: %v", e.Name, e.Err) }
func (e *FileError) Unwrap() error { return e.Err }

type planner struct {
	Request
	plan Plan
	// variables are those of the .env files once they are lifted, which other env files can name.
	variables map[string]string
	// found are the requested variables that some file sets.
	found []string
}

// NewPlan plans a lift.
func NewPlan(request Request) (Plan, error) {
	p := &planner{Request: request, plan: Plan{Secrets: map[string]secretsfs.Secret{}}, variables: map[string]string{}}
	p.Taken = map[string]secretsfs.Secret{}
	maps.Copy(p.Taken, request.Taken)
	sources, err := findSources(request)
	if err != nil {
		return Plan{}, err
	}
	for _, s := range sources {
		err := p.liftSource(s)
		// An env file that compose accepts and we do not is no reason to refuse the project.
		if fileErr, ok := errors.AsType[*FileError](err); ok && p.File == "" && len(s.interpolates) == 0 && s.name != envfile.Name {
			p.plan.Kept = append(p.plan.Kept, fmt.Sprintf("nothing was lifted from %v", fileErr))
		} else if err != nil {
			return Plan{}, err
		}
	}
	for _, name := range p.Variables {
		if !slices.Contains(p.found, name) {
			p.plan.Kept = append(p.plan.Kept, fmt.Sprintf("no env file sets %q", name))
		}
	}
	return p.plan, nil
}

func (p *planner) liftSource(s *source) error {
	content, err := p.Folder.ReadUpTo(s.name, max(envfile.MaxSize, secretsfs.MaxFileSize)+1)
	switch {
	case err != nil && p.File != "":
		return &FileError{s.name, err}
	case err != nil: // It is optional, or a folder.
		return nil
	case s.isEnvFile():
		return p.liftVariables(s, content)
	case len(p.Variables) == 0:
		p.liftWholeFile(s, content)
	}
	return nil
}

func (p *planner) liftWholeFile(s *source, content []byte) {
	key := reference.KeyOfPath(s.name)
	secret := secretsfs.Secret{Mode: secretsfs.AsFile, Value: content}
	if isPlaceholder(content, key) {
		p.plan.Earlier = append(p.plan.Earlier, key)
		return
	}
	if p.File == "" && isPublic(s, content) || len(bytes.TrimSpace(content)) == 0 {
		return
	}
	obstacle := s.otherUse
	if problem := secretsfs.AsFile.Problem(content); problem != "" {
		obstacle = "it " + problem
	} else if !canStore(p.Taken, key, secret) {
		obstacle = "the store has another " + key + " already"
	} else if len(s.mounts) > 0 && !p.EvenIfMounted {
		obstacle = s.mounts[0].String()
	}
	if obstacle != "" {
		p.plan.Kept = append(p.plan.Kept, fmt.Sprintf("the secret file %q stays in the image: %s", s.name, obstacle))
		return
	}
	p.store(key, secret)
	p.plan.Changes = append(p.plan.Changes, Change{s.name, content, []byte(reference.To(key))})
}

var (
	// settingName is that of a user, a database or a host, which images take from a file as they do the password.
	settingName = lazy.Regexp(`(?i)(^|[_.-])(user(name)?|login|db|database|name|host(name)?|port|e?mail|domain|region|bucket)(_file)?$`)
	publicPEM   = lazy.Regexp(`-----BEGIN [A-Z0-9 ]*(CERTIFICATE|PUBLIC KEY|PARAMETERS|CRL)|^(ssh|ecdsa)-\S+ AAAA`)
)

// isPublic reports whether a secret file holds something other than a credential. A fork could not work with a stand-in
// for it.
func isPublic(s *source, content []byte) bool {
	text := string(bytes.TrimSpace(content))
	if publicPEM.MatchString(text) {
		return !strings.Contains(text, "PRIVATE KEY")
	}
	names := append([]string{strings.TrimSuffix(path.Base(s.name), path.Ext(s.name))}, s.secretNames...)
	return slices.ContainsFunc(names, settingName.MatchString) &&
		!slices.ContainsFunc(names, func(name string) bool { return detect.IsCredential(name, text) })
}

func (p *planner) store(key string, secret secretsfs.Secret) {
	p.Taken[key], p.plan.Secrets[key] = secret, secret
}

func canStore(taken map[string]secretsfs.Secret, key string, secret secretsfs.Secret) bool {
	old, isTaken := taken[key]
	return !isTaken || old.Mode == secret.Mode && bytes.Equal(old.Value, secret.Value)
}

// freeKey names a variable's secret: by the variable, or if another value has that key, also by its file.
func freeKey(taken map[string]secretsfs.Secret, file, variable string, secret secretsfs.Secret) string {
	key := variable
	if !reference.ValidKey(key) {
		key = reference.KeyOfPath(variable)
	}
	for try := 1; !canStore(taken, key, secret); try++ {
		name := file + "/" + variable
		if try > 1 {
			name += "/" + strconv.Itoa(try)
		}
		key = reference.KeyOfPath(name)
	}
	return key
}
