package proxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// authzInput is the input of opa-docker-authz.
type authzInput struct {
	Method, Path, PathPlain string
	PathArr                 []string
	Query                   url.Values
	Headers                 map[string]string
	Body                    any
	User, AuthMethod        string
	BindMounts              *[]authzBind // null if there are none
}

type authzBind struct {
	Source, Resolved string
	ReadOnly         bool
}

// AuthzInputs shows the request as it was sent and as it is forwarded. A policy written for the raw
// request may match only the client's spelling, and a client may choose one that only the daemon reads.
func (in Input) AuthzInputs() ([]any, error) {
	x := in.live
	if x == nil {
		return nil, errors.New("package docker.authz can judge only a live request")
	}
	if in.Operation == "SystemPingHead" {
		return nil, nil
	}
	sent := authzInput{
		Method: x.in.Method, Path: x.in.RequestURI, PathPlain: x.in.URL.Path, PathArr: strings.Split(x.in.URL.Path, "/"),
		Query: x.in.URL.Query(), Headers: authzHeaders(x.in.Header), User: x.caller.CommonName, BindMounts: x.authzBinds(in),
	}
	if x.caller.Via == "tls" {
		sent.AuthMethod = "TLS"
	}
	target, text, err := x.request.Rebuild()
	if err != nil {
		return nil, err
	}
	canonical := sent
	rebuilt, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, err
	}
	canonical.Path, canonical.Query = (&url.URL{Path: sent.PathPlain, RawQuery: rebuilt.RawQuery}).RequestURI(), rebuilt.Query()
	if x.request.Body != nil && in.Operation != "SystemAuth" {
		forwarded, written := jsonObject(text), jsonObject(x.sentJSON)
		keepEmpty(forwarded, written)
		if sent.Body, err = plain(written); err != nil {
			return nil, err
		}
		if canonical.Body, err = plain(forwarded); err != nil {
			return nil, err
		}
		canonical.Headers = maps.Clone(sent.Headers)
		canonical.Headers["Content-Type"] = "application/json"
	}
	return []any{sent, canonical}, nil
}

func authzHeaders(header http.Header) map[string]string {
	last := map[string]string{}
	for name, values := range header {
		if !slices.Contains([]string{"Authorization", "X-Registry-Auth", "X-Registry-Config"}, name) {
			last[name] = values[len(values)-1]
		}
	}
	return last
}

func (x *exchange) authzBinds(in Input) *[]authzBind {
	var binds []authzBind
	for _, mount := range in.Mounts {
		if mount.Type != "bind" {
			continue
		}
		bind := authzBind{Source: mount.Source, Resolved: mount.Source, ReadOnly: mount.ReadOnly}
		if x.config.ResolveBind == nil {
			bind.Resolved, _ = filepath.EvalSymlinks(mount.Source) // It is "" for a path that leads nowhere.
		}
		binds = append(binds, bind)
	}
	if binds == nil {
		return nil
	}
	return &binds
}

// jsonObject is nil for anything else. The text has been through the strict decoder.
func jsonObject(text []byte) (object map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&object)
	return object
}

func plain(object map[string]any) (any, error) {
	if object == nil {
		return ast.Null{}, nil
	}
	return ast.InterfaceToValue(object)
}

// keepEmpty puts back the empty members that forwarding leaves out, since rules test for false and null.
func keepEmpty(forwarded, written map[string]any) {
	for name, value := range written {
		inner, isObject := value.(map[string]any)
		switch kept, present := forwarded[name]; {
		case !present && forwarded != nil && isEmpty(value):
			forwarded[name] = value
		case present && isObject:
			kept, _ := kept.(map[string]any)
			keepEmpty(kept, inner)
		}
	}
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return isEmpty(slices.Collect(maps.Values(value)))
	case []any:
		return !slices.ContainsFunc(value, func(member any) bool { return !isEmpty(member) })
	}
	return value == nil || value == false || value == "" || value == json.Number("0")
}
