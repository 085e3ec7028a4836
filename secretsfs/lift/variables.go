package lift

import (
	"fmt"
	"maps"
	"slices"

	"bulkhead/internal/reference"
	"bulkhead/secretsfs"
	"bulkhead/secretsfs/envfile"
)

// envSource is a source that is an env file.
type envSource struct {
	*source
	// file is in the format that gives containers their values. dotenv is the same
	// or, for a raw file, how compose reads it elsewhere; nil if it does not.
	file, dotenv *envfile.File
}

// parse takes the variables of the .env files, which other env files can name.
func parse(s *source, content []byte, outer map[string]string) (e envSource, err error) {
	e.source = s
	if !s.asRaw || s.asDotenv || len(s.interpolates) > 0 {
		if len(s.interpolates) > 0 {
			outer = nil
		}
		e.dotenv, err = envfile.ParseWith(content, outer)
	}
	if e.file = e.dotenv; s.asRaw && err == nil {
		e.file, err = envfile.ParseRaw(content)
	}
	if err != nil {
		return e, &FileError{s.name, err}
	}
	return e, nil
}

func (p *planner) liftVariables(s *source, content []byte) error {
	e, err := parse(s, content, p.variables)
	if err != nil {
		return err
	}
	p.plan.Earlier = append(p.plan.Earlier, e.file.Lifted()...)

	keys, reasons, taken := map[string]string{}, map[string]string{}, maps.Clone(p.Taken)
	for _, name := range p.wanted(e.file) {
		if obstacle := e.obstacle(name, p.EvenIfMounted); obstacle != "" {
			reasons[name] = obstacle
			continue
		}
		keys[name] = freeKey(taken, s.name, name, e.secret(name))
		taken[keys[name]] = e.secret(name)
	}
	for _, stack := range s.interpolates {
		obstacles, err := e.obstaclesIn(stack, keys)
		if err != nil {
			return err
		}
		maps.Copy(reasons, obstacles)
		maps.DeleteFunc(keys, func(name, _ string) bool { return obstacles[name] != "" })
	}
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		p.plan.Kept = append(p.plan.Kept, fmt.Sprintf("%s stays in %s, and so in the image: %s", name, s.name, reasons[name]))
	}

	lifted, after, err := e.lift(keys)
	if err != nil {
		return err
	}
	if len(s.interpolates) > 0 {
		maps.Copy(p.variables, after)
	}
	if len(keys) == 0 {
		return nil
	}
	for name, key := range keys {
		p.store(key, e.secret(name))
	}
	p.plan.Changes = append(p.plan.Changes, Change{s.name, content, lifted})
	for _, m := range s.mounts {
		p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf("service %q mounts %s, which now has references; its program must take the values from its environment", m.service.name, s.name))
	}
	p.plan.Warnings = slices.Compact(p.plan.Warnings)
	return nil
}

func (p *planner) wanted(file *envfile.File) (names []string) {
	if len(p.Variables) == 0 {
		return file.Credentials()
	}
	for _, name := range p.Variables {
		if value, set := file.Values[name]; set {
			p.found = append(p.found, name)
			if keys := reference.Keys(value); len(keys) != 1 || value != reference.To(keys[0]) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (e envSource) secret(name string) secretsfs.Secret {
	return secretsfs.Secret{Mode: secretsfs.AsEnv, Value: secretsfs.Value(e.file.Values[name])}
}

// obstacle says why a variable cannot be lifted, as far as the compose files' own text has no part in it.
func (e envSource) obstacle(name string, evenIfMounted bool) string {
	if obstacle := e.file.Obstacle(name); obstacle != "" {
		return obstacle
	}
	switch {
	case e.otherUse != "":
		return e.otherUse
	case e.shadowed && e.file.NamesVariable(name):
		return "its value names a variable, which compose may take from elsewhere"
	case e.asRaw && e.dotenv != nil && (!e.dotenv.IsOneLine(name) || e.asDotenv && e.dotenv.Values[name] != e.file.Values[name]):
		return "compose reads the file both with and without `format: raw`, and gets two values"
	}
	for _, m := range e.mounts {
		// A program that loads an env file does not override variables that are already set.
		given := slices.Contains(e.users, m.service) || m.service.Environment[name] == e.file.Values[name]
		if !evenIfMounted && (m.exact || !given) {
			return m.String()
		}
	}
	return ""
}

// lift returns the file with references, and the variables that it then has for interpolation.
func (e envSource) lift(keys map[string]string) (content []byte, variables map[string]string, err error) {
	content, after, err := e.file.Lift(keys)
	if err == nil && e.asRaw && e.dotenv != nil {
		after, err = envfile.Parse(content)
	}
	if err != nil {
		return nil, nil, &FileError{e.name, err}
	}
	return content, after.Values, nil
}

// obstaclesIn returns a reason for each variable whose reference would change what a stack does.
func (e envSource) obstaclesIn(stack Stack, keys map[string]string) (map[string]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	_, after, err := e.lift(keys)
	if err != nil {
		return nil, err
	}
	// Both renderings override the same variables, so that nothing else differs.
	maps.DeleteFunc(after, func(name, value string) bool { return value == e.dotenv.Values[name] })
	before := maps.Clone(e.dotenv.Values)
	maps.DeleteFunc(before, func(name, _ string) bool { return after[name] == "" })
	original, err := stack.Render(before)
	if err != nil || len(original) == 0 { // Only a hook can load it. Policy still refuses a misplaced reference.
		return nil, err
	}
	config, err := stack.Render(after)
	if err != nil {
		return nil, err
	}
	reasons := map[string]string{}
	if len(config) == 0 {
		for name, key := range keys {
			single := map[string]string{name: "compose needs its value to load the project"}
			if len(keys) > 1 {
				if single, err = e.obstaclesIn(stack, map[string]string{name: key}); err != nil {
					return nil, err
				}
			}
			maps.Copy(reasons, single)
		}
		return reasons, nil
	}
	values := map[string]string{}
	for name, key := range keys {
		values[key] = e.file.Values[name]
	}
	byKey := compare(original, config, after, values)
	for name, key := range keys {
		if reason := byKey[key]; reason != "" {
			reasons[name] = reason
		}
	}
	return reasons, nil
}
