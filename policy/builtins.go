package policy

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// allowedBuiltins compute on their arguments alone. A name that ends in a dot allows its family.
// It is an allowlist so that a new OPA cannot add one that reaches the network, a file or the clock.
var allowedBuiltins = strings.Fields(`
	assign eq equal neq gt gte lt lte and or plus minus mul div rem
	abs ceil floor round count max min product sum sort intersection union walk
	concat contains endswith startswith format_int indexof indexof_n lower upper replace split sprintf substring
	trim trim_left trim_right trim_prefix trim_suffix trim_space to_number type_name print trace
	is_array is_boolean is_null is_number is_object is_set is_string
	array. base64. base64url. bits. glob. graph. hex. internal. numbers. object. regex. semver. strings.
	units. uri. urlquery. yaml. crypto.hmac. rego.metadata.
	crypto.md5 crypto.sha1 crypto.sha256 uuid.parse
	json.filter json.is_valid json.marshal json.marshal_with_options json.patch json.remove json.unmarshal
	net.cidr_contains net.cidr_contains_matches net.cidr_intersects net.cidr_is_valid net.cidr_merge
	time.add_date time.clock time.date time.diff time.format time.parse_duration_ns time.parse_ns
	time.parse_rfc3339_ns time.weekday
`)

// Capabilities is what a policy may use, in the form that OPA's compiler and tester take.
func Capabilities() *ast.Capabilities {
	capabilities := ast.CapabilitiesForThisVersion()
	capabilities.AllowNet = []string{} // nil would allow every host.
	capabilities.Builtins = slices.DeleteFunc(capabilities.Builtins, func(builtin *ast.Builtin) bool {
		family := builtin.Name[:strings.LastIndex(builtin.Name, ".")+1]
		return builtin.Nondeterministic ||
			!slices.Contains(allowedBuiltins, builtin.Name) && !slices.Contains(allowedBuiltins, family)
	})
	return capabilities
}
