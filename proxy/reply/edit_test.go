package reply_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"bulkhead/proxy/reply"
)

var edit = reply.Members{
	"gone": reply.Remove,
	"same": nil,
	"list": reply.Each(reply.Chain(reply.Keep(func(item any) bool { return item != false }), reply.Member("*", reply.Set("hidden")))),
}

// editDecoded does to decoded JSON what edit should do to its text. It reports false for a value of the wrong kind.
func editDecoded(value any) bool {
	object, isObject := value.(map[string]any)
	delete(object, "gone")
	list, isList := object["list"].([]any)
	if !isList {
		return (isObject || value == nil) && object["list"] == nil
	}
	kept := []any{}
	for _, item := range list {
		members, isObject := item.(map[string]any)
		for name := range members {
			members[name] = "hidden"
		}
		if isObject || item == nil {
			kept = append(kept, item)
		} else if item != false {
			return false
		}
	}
	object["list"] = kept
	return true
}

func FuzzEdit(f *testing.F) {
	for _, text := range []string{
		`null`, `[]`, `{"list":"secret"}`, `{"list":[1]}`, `{"list":[{"a":1}`, `{"gone":1}`, `{"g\u006fne":1,"same":{"gone":2}}`,
		` { "gone" : [ ] , "list" : [ false , { "a\"" : { } , "b" : 2 } , null , false ] , "z" : 1e3 } `, `{"list":[false],"gone":0}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(text))}
		err := reply.Apply(response, edit)
		var want, got any
		if json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		if editable := editDecoded(want); editable != (err == nil) {
			t.Fatalf("%s: got %v", text, err)
		} else if !editable {
			return
		}
		edited, _ := io.ReadAll(response.Body)
		if err := json.Unmarshal(edited, &got); err != nil || int64(len(edited)) != response.ContentLength || !cmp.Equal(want, got) {
			t.Fatalf("%s became %s: %v", text, edited, err)
		}
	})
}
