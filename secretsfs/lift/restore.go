package lift

import (
	"bytes"
	"slices"

	"bulkhead/internal/reference"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/envfile"
)

// Restore is the inverse of a plan: the changes that put secrets back into the files that refer
// to them, and the keys that some file does refer to. It uses the request's Folder, Stacks and Unalias.
func Restore(request Request, secrets map[string]secretsfs.Secret) (changes []Change, keys []string, _ error) {
	sources, err := findSources(request)
	if err != nil {
		return nil, nil, err
	}
	values := map[string]string{}
	for key, secret := range secrets {
		if secret.Mode == secretsfs.AsEnv {
			values[key] = string(secret.Value)
		}
	}
	for _, s := range sources {
		content, err := request.Folder.ReadUpTo(s.name, envfile.MaxSize+1)
		if err != nil || !reference.In(string(content)) { // It is optional, or a folder.
			continue
		}
		keys = append(keys, reference.Keys(string(content))...)
		restored := content
		if key := reference.KeyOfPath(s.name); isPlaceholder(content, key) && secrets[key].Mode == secretsfs.AsFile {
			restored = secrets[key].Value
		} else if s.isEnvFile() {
			var e envSource
			if e, err = parse(s, content, nil); err != nil {
				return nil, nil, err
			}
			if restored, err = e.file.Restore(values); err != nil {
				return nil, nil, &FileError{s.name, err}
			}
		}
		if !bytes.Equal(restored, content) {
			changes = append(changes, Change{s.name, content, restored})
		}
	}
	slices.Sort(keys)
	return changes, slices.Compact(keys), nil
}

func isPlaceholder(content []byte, key string) bool {
	return string(bytes.TrimRight(content, "\r\n")) == reference.To(key)
}
