package request

import (
	"errors"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"bulkhead/proxy/body"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/route"
)

// Params holds the query parameters that have a value, each of the type that its route declares.
type Params map[string]any

// Text returns a string parameter, or "".
func (p Params) Text(name string) string { text, _ := p[name].(string); return text }

// Flag returns a boolean parameter, or false.
func (p Params) Flag(name string) bool { flag, _ := p[name].(bool); return flag }

// List returns a parameter that may repeat.
func (p Params) List(name string) []string { list, _ := p[name].([]string); return list }

// Filters returns the filters, for reading or changing.
func (p Params) Filters() route.Filters {
	filters, _ := p["filters"].(route.Filters)
	if filters == nil {
		filters = route.Filters{}
		p["filters"] = filters
	}
	return filters
}

// Complete returns every parameter of the route, with the zero value for those not given.
func (p Params) Complete(r *route.Route) Params {
	all := make(Params, len(r.Params))
	for _, param := range r.Params {
		all[param.Name] = reflect.Zero(param.Type).Interface()
	}
	maps.Copy(all, p)
	return all
}

// parseParams reads a query as the daemon does: it takes the first value of a repeated scalar, and ignores unknown names.
func parseParams(r *route.Route, rawQuery string) (Params, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, refusal.Malformed("the query is invalid: %v", err)
	}
	params := Params{}
	for _, param := range r.Params {
		values := query[param.Name]
		if len(values) > 1 && param.Type != reflect.TypeFor[[]string]() {
			values = values[:1]
		}
		values = slices.DeleteFunc(values, func(value string) bool { return value == "" })
		if len(values) == 0 && param.Default != "" {
			values = []string{param.Default}
		}
		if len(values) == 0 {
			continue
		}
		if params[param.Name], err = parseParam(param, values); err != nil {
			if refused, ok := errors.AsType[*refusal.Error](err); ok {
				refused.Message = "parameter " + param.Name + ": " + refused.Message
			}
			return nil, err
		}
	}
	for _, name := range r.Refused {
		if query.Get(name) != "" {
			return nil, refusal.Forbidden("unknown-parameter", "the parameter %.100q of %s is not one that the proxy can judge", name, r.Operation).
				WithHint("leave it out, or upgrade Bulkhead")
		}
	}
	return params, nil
}

func parseParam(param route.Param, values []string) (any, error) {
	if param.Type == reflect.TypeFor[[]string]() {
		return values, nil
	}
	value := values[0]
	switch param.Type {
	case reflect.TypeFor[string]():
		return value, nil
	case reflect.TypeFor[bool](): // As in the daemon, even "off" is true.
		return !slices.Contains([]string{"", "0", "no", "false", "none"}, strings.ToLower(strings.TrimSpace(value))), nil
	case reflect.TypeFor[int64]():
		number, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return nil, refusal.Malformed("%.40q is not a whole number", value)
		}
		return number, nil
	case reflect.TypeFor[route.Filters]():
		return parseFilters([]byte(value))
	}
	decoded := reflect.New(param.Type)
	err := body.Decode([]byte(value), decoded.Interface(), route.Newest)
	return decoded.Elem().Interface(), err
}

func (p Params) encode() (url.Values, error) {
	query := make(url.Values, len(p))
	for name, value := range p {
		switch value := value.(type) {
		case string:
			query.Set(name, value)
		case []string:
			query[name] = value
		case bool:
			query.Set(name, "0")
			if value {
				query.Set(name, "1")
			}
		default:
			text, err := encodeJSON(value)
			if err != nil {
				return nil, err
			}
			query.Set(name, string(text))
		}
	}
	return query, nil
}
