package route

import (
	"reflect"
	"strings"

	"bulkhead/proxy/body"
)

// Param is a query parameter.
type Param struct {
	Name string
	// Type is bool, int64, string, []string for one that may repeat, or a type whose value is JSON.
	Type    reflect.Type
	Default string // the daemon's, where it is not the zero value
}

// Filters is the value of the parameter of that name.
type Filters map[string][]string

// Output is an entry of a build's outputs.
type Output struct {
	Type  string
	Attrs map[string]string
	body.Rest
}

// paramTypes holds the parameters that are not text. A name has one type on every route.
var paramTypes = func() map[string]reflect.Type {
	types := map[string]reflect.Type{
		"filters":   reflect.TypeFor[Filters](),
		"labels":    reflect.TypeFor[map[string]string](),
		"buildargs": reflect.TypeFor[map[string]*string](),
		"cachefrom": reflect.TypeFor[body.Strings](),
		"ulimits":   reflect.TypeFor[[]body.Ulimit](),
		"outputs":   reflect.TypeFor[[]Output](),
	}
	for name := range strings.FieldsSeq(`all size follow stdin stdout stderr timestamps details stream one-shot logs v
		force link noOverwriteDirNonDir copyUIDGID digests shared-size manifests identity statement noprune pause quiet
		q nocache pull rm forcerm squash verbose status insertDefaults rotateWorkerToken rotateManagerToken
		rotateManagerUnlockKey`) {
		types[name] = reflect.TypeFor[bool]()
	}
	for name := range strings.FieldsSeq(`limit h w timeout memory memswap cpushares cpuperiod cpuquota shmsize
		keep-storage reserved-space max-used-space min-free-space`) {
		types[name] = reflect.TypeFor[int64]()
	}
	return types
}()

// parseParams reads a table entry's list: "name", "name=default", or "name[]" if it repeats.
func parseParams(list string) []Param {
	var params []Param
	for entry := range strings.FieldsSeq(list) {
		var p Param
		p.Name, p.Default, _ = strings.Cut(strings.TrimSuffix(entry, "[]"), "=")
		switch {
		case strings.HasSuffix(entry, "[]"):
			p.Type = reflect.TypeFor[[]string]()
		case paramTypes[p.Name] != nil:
			p.Type = paramTypes[p.Name]
		default:
			p.Type = reflect.TypeFor[string]()
		}
		params = append(params, p)
	}
	return params
}
