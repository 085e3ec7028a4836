package request_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/go-archive/compression"

	"bulkhead/policy"
	"bulkhead/proxy/request"
)

// judged is all that a policy learns from a request.
type judged struct {
	Operation, Name string
	Version         int
	Params          request.Params
	Body            any
	Mounts          []request.Mount
	Image           request.Image
	Tags            []request.Image
}

// decode returns what is judged for "METHOD target" and a body, and the request that the daemon would get.
func decode(line, body string) (seen, rebuiltLine, rebuiltBody string, err error) {
	headers := ""
	if strings.HasPrefix(body, "signal=") {
		headers = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 1\r\n"
	}
	in, err := http.ReadRequest(bufio.NewReader(strings.NewReader(line + " HTTP/1.1\r\n" + headers + "\r\n")))
	if err != nil {
		return "", "", "", err
	}
	r, err := request.Parse(in)
	if err == nil {
		err = r.DecodeBody([]byte(body))
	}
	if err != nil {
		return "", "", "", err
	}
	j := judged{Operation: r.Route.Operation, Name: r.Name, Version: r.Version, Params: r.Params.Complete(r.Route), Body: r.Body}
	var errs [5]error
	j.Mounts, errs[0] = r.Mounts(nil)
	j.Image, errs[1] = r.Image()
	j.Tags, errs[2] = r.Tags()
	value, err := policy.Value(j)
	target, json, rebuildErr := r.Rebuild()
	if errs[3], errs[4] = err, rebuildErr; errors.Join(errs[:]...) != nil {
		return "", "", "", errors.Join(errs[:]...)
	}
	return value.String(), r.Route.Method + " " + target, string(json), nil
}

const create = "POST /v1.41/containers/create"

var accepted = []struct{ name, line, body, wantLine, wantBody string }{
	{"key case", create, `{"image":"a","hoſtconfig":{"PRIVILEGED":true}}`, "", `{"Image":"a","HostConfig":{"Privileged":true}}`},
	{"labels keep their case", create, `{"Image":"a","Labels":{"k":"1","K":"2"}}`, "", `{"Image":"a","Labels":{"K":"2","k":"1"},"HostConfig":{}}`},
	{"empty unknown fields", create, `{"Image":"a","Later":null,"Memory":0,"HostConfig":{"X":[ ],"Y":{},"Z":""}}`, "", `{"Image":"a","HostConfig":{}}`},
	{"unknown fields", "POST /v1.41/containers/c/exec", `{"containerId":"other","working_dir":"/","Cmd":"sh"}`, "", `{"Cmd":["sh"]}`},
	{"nested unknown fields", create, `{"Image":"a","HostConfig":{"Mounts":[{"Type":"tmpfs","Later":1}]}}`, "", `{"Image":"a","HostConfig":{"Mounts":[{"Type":"tmpfs"}]}}`},
	{"the body in the query too", create + "?name=n&Image=a&Env=A&Env=B", `{"Image":"a","name":"n"}`, create + "?name=n", `{"Image":"a","HostConfig":{}}`},
	{"the query in the body too", "POST /v1.41/containers/c/stop?t=1", `{"t":9}`, "", ""},
	{"a repeated scalar", "POST /v1.41/build?dockerfile=a&dockerfile=b&target=&target=x", "", "POST /v1.41/build?dockerfile=a&rm=1", ""},
	{"the oldest version", "GET /v1.24/info", "", "", ""},
	{"host settings at the top", create, `{"Image":"a","Privileged":true,"Cpuset":"0"}`, "", `{"Image":"a","HostConfig":{"CpusetCpus":"0","Privileged":true}}`},
	{"host settings in both places", create, `{"Image":"a","Privileged":true,"Memory":1,"CpuShares":2,"HostConfig":{"CpuShares":3}}`, "",
		`{"Image":"a","HostConfig":{"Memory":1,"CpuShares":3}}`},
	{"host settings at the top since Docker 27", "POST /v1.46/containers/create", `{"Image":"a","Privileged":true}`, "", `{"Image":"a","HostConfig":{}}`},
	{"default system paths", create, `{"Image":"a","HostConfig":{"ReadonlyPaths":["/proc/sys","/proc/bus","/proc/fs","/proc/irq","/proc/sysrq-trigger"]}}`, "",
		`{"Image":"a","HostConfig":{}}`},
	{"fewer system paths", create, `{"Image":"a","HostConfig":{"ReadonlyPaths":["/proc/bus"]}}`, "", `{"Image":"a","HostConfig":{"ReadonlyPaths":["/proc/bus"]}}`},
	{"a newer field at its default", "POST /v1.41/networks/create", `{"Name":"n","EnableIPv4":true}`, "", `{"Name":"n"}`},
	{"null and [] differ", create, `{"Image":"a","Entrypoint":[],"HostConfig":{"MaskedPaths":[],"ReadonlyPaths":null}}`, "",
		`{"Image":"a","Entrypoint":[],"HostConfig":{"MaskedPaths":[]}}`},
	{"fields of old clients", create, `{"Image":"a","MacAddress":"m","HostConfig":{"KernelMemory":9007199254740993,"PidsLimit":0}}`, "",
		`{"Image":"a","MacAddress":"m","HostConfig":{"KernelMemory":9007199254740993,"PidsLimit":0}}`},
	{"small languages", create, `{"Image":"a","HostConfig":{"CapAdd":"cap_sys_admin","SecurityOpt":["label:disable"],"Binds":["/a/../b/:/c:ro,z","v:/d","/e"]}}`, "",
		`{"Image":"a","HostConfig":{"Binds":["/b:/c:ro,z","v:/d","/e"],"SecurityOpt":["label=disable"],"CapAdd":["SYS_ADMIN"]}}`},
	{"a harmless newer field", create, `{"Image":"a","HostConfig":{"Mounts":[{"Type":"bind","Source":"/a/.","BindOptions":{"CreateMountpoint":true}}]}}`, "",
		`{"Image":"a","HostConfig":{"Mounts":[{"Type":"bind","Source":"/a"}]}}`},
	{"a newer field in its version", "POST /v1.45/containers/create", `{"Image":"a","HostConfig":{"Mounts":[{"VolumeOptions":{"Subpath":"s"}}]}}`, "",
		`{"Image":"a","HostConfig":{"Mounts":[{"VolumeOptions":{"Subpath":"s"}}]}}`},
	{"endpoints", create, `{"Image":"a","NetworkingConfig":{"EndpointsConfig":{"n":null,"m":{"IPAddress":"1.2.3.4"}}}}`, "",
		`{"Image":"a","HostConfig":{},"NetworkingConfig":{"EndpointsConfig":{"m":{},"n":{}}}}`},
	{"a volume's device", "POST /v1.41/volumes/create", `{"DriverOpts":{"o":"bind","device":"/a/../b"}}`, "", `{"DriverOpts":{"device":"/b","o":"bind"}}`},
	{"a login", "POST /v1.41/auth", `{"Username":"u","Password":"p","email":"e"}`, "", `{"username":"u","password":"p"}`},
	{"booleans", "DELETE /v1.41/containers/c?force=off&v=%20No&link=", "", "DELETE /v1.41/containers/c?force=1&v=0", ""},
	{"a default of true", "GET /v1.41/containers/c/stats", "", "GET /v1.41/containers/c/stats?stream=1", ""},
	{"filters as lists", `GET /v1.41/events?filters={"label":["a=b"]}`, "", "GET /v1.41/events?filters=" + url.QueryEscape(`{"label":{"a=b":true}}`), ""},
	{"filters as sets", `GET /v1.41/events?filters={"label":{"a=b":true}}`, "", "GET /v1.41/events?filters=" + url.QueryEscape(`{"label":{"a=b":true}}`), ""},
	{"JSON in a query", `POST /v1.41/build?t=a&t=b&buildargs={"A":null}&ulimits=[{"name":"n"}]&labels=null`, "",
		"POST /v1.41/build?buildargs=%7B%22A%22%3Anull%7D&labels=%7B%7D&rm=1&t=a&t=b&ulimits=%5B%7B%22Name%22%3A%22n%22%7D%5D", ""},
	{"encoded slashes", "GET /v1.41/images/a%2Fb%3Ac/json", "", "GET /v1.41/images/a/b:c/json", ""},
	{"a question mark in a name", "GET /v1.41/volumes/a%3Fb", "", "", ""},
	{"an empty object on a route without a body", "POST /v1.41/containers/c/start", "{}\n", "", ""},
	{"a trailing slash", "GET /v1.41/networks/", "", "GET /v1.41/networks", ""},
}

var refused = []struct{ line, body, want string }{
	{create, `{"Image":"a","HostConfig":{},"hostconfig":{"Privileged":true}}`, "twice"},
	{create, `{"Image":"a","Labels":{"k":"1","k":"2"}}`, "twice"},
	{create, `{"Image":"a","HostConfig":{"capabilities":["CAP_KILL"]}}`, `"capabilities" of HostConfig`},
	{create, `{"Image":"a","Capabilities":["CAP_KILL"]}`, `"Capabilities" of HostConfig`},
	{"POST /v1.41/networks/create", `{"EnableIPv4":false}`, "EnableIPv4 needs API 1.47"},
	{create, `{"Image":"a"}{"HostConfig":{}}`, "invalid at byte"},
	{create, `{"Image":"a","Env":"SECRET=hunter2"}`, `"/Env" has the wrong type`},
	{create, `{"Image":"a","HostConfig":{"Mounts":[{"VolumeOptions":{"Subpath":"s"}}]}}`, "Subpath needs API 1.45"},
	{create, `{"Image":"a","HostConfig":{"Mounts":[{"Type":"bind","Source":"a"}]}}`, "not an absolute path"},
	{create, `{"Image":"a","HostConfig":{"Binds":["/a:ro"]}}`, "invalid volume specification"},
	{create, `{"Image":"a","HostConfig":{"CapAdd":["CAP_CAP_KILL"]}}`, "capability"},
	{create, `{"Image":"A b"}`, "invalid reference format"},
	{create, `{"Image":"a","X":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`, "deeper than the limit of 64"},
	{"POST /v1.41/containers/c/start", `{"Privileged":true}`, "takes no body"},
	{"POST /v1.41/containers/c/kill", "signal=KILL", "takes no body"},
	{"POST /v1.41/containers/c/start?checkpoint-dir=/etc", "", `"checkpoint-dir"`},
	{"GET /v1.41/containers/json?a=1;b=2", "", "query is invalid"},
	{"GET /v1.41/containers/json?limit=x", "", "whole number"},
	{"GET /v1.41/containers/json?filters=[]", "", "parameter filters"},
	{"POST /v1.23/containers/c/start", "", "too old"},
	{"GET /v1.999/info", "", "too new"},
	{"GET /v1.041/info", "", "not an API version"},
	{"GET /v1.41.0/info", "", "not an API version"},
	{"GET /v1.41/containers/%2E%2E/info", "", "empty, . or .."},
	{"GET /v1.41//info", "", "empty, . or .."},
	{"GET /v1.41/volumes/a%0Ab", "", "control character"},
	{"GET http://docker/v1.41/info", "", "must be a path"},
	{"GET /v1.41/containers/a%2Fb/json", "", "not supported"},
	{"DELETE /v1.41/containers/c/checkpoints/x", "", "not supported"},
	{"POST /v1.41/containers/c/checkpoints", "", "not supported"},
	{"POST /v1.41/containers/c/copy", "", "not supported"},
	{"GET /debug/pprof/heap", "", `"/debug/pprof/heap" is not supported`},
	{"OPTIONS /v1.41/info", "", "not supported"},
}

func TestRebuild(t *testing.T) {
	for _, c := range accepted {
		_, line, body, err := decode(c.line, c.body)
		if c.wantLine == "" {
			c.wantLine = c.line
		}
		if err != nil || line != c.wantLine || body != c.wantBody {
			t.Errorf("%s: %v\n got %s %s\nwant %s %s", c.name, err, line, body, c.wantLine, c.wantBody)
		}
	}
}

func TestRefuse(t *testing.T) {
	for _, c := range refused {
		if _, _, _, err := decode(c.line, c.body); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s %.100s\n got %v\nwant %s", c.line, c.body, err, c.want)
		}
	}
}

func TestPolicySeesNoPassword(t *testing.T) {
	seen, _, _, err := decode("POST /v1.41/auth", `{"username":"ann","password":"hunter2","identitytoken":"hunter2","serveraddress":"https://r.example/v2/"}`)
	if err != nil || strings.Contains(seen, "hunter2") || !strings.Contains(seen, `"ann"`) || !strings.Contains(seen, `"registry": "r.example"`) {
		t.Errorf("got %s, %v", seen, err)
	}
}

// roundTrip reports whether the request is accepted, and fails unless the rebuilt one means what was judged.
func roundTrip(t *testing.T, line, body string) bool {
	seen, rebuiltLine, rebuiltBody, err := decode(line, body)
	if err != nil {
		return false
	}
	again, lineAgain, bodyAgain, err := decode(rebuiltLine, rebuiltBody)
	if diff := cmp.Diff([]string{seen, rebuiltLine, rebuiltBody}, []string{again, lineAgain, bodyAgain}); err != nil || diff != "" {
		t.Fatalf("%q %q: %v\n%s", line, body, err, diff)
	}
	return true
}

func FuzzRoundTrip(f *testing.F) {
	for _, c := range accepted {
		f.Add(c.line, c.body)
	}
	for _, c := range refused {
		f.Add(c.line, c.body)
	}
	f.Fuzz(func(t *testing.T, line, body string) { roundTrip(t, line, body) })
}

// TestRoundTripOfMutations is the quick, repeatable form of FuzzRoundTrip.
func TestRoundTripOfMutations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Fields(`/ . .. : , " \u0000 \\ %2F %25 & = null [] {} 0 -1 ſ K _ ro bind`)
	mutate := func(text, donor string) string {
		from := random.IntN(len(text) + 1)
		to := min(len(text), from+random.IntN(4))
		insert := pieces[random.IntN(len(pieces))]
		switch start := random.IntN(len(donor) + 1); random.IntN(3) {
		case 0:
			insert = donor[start:min(len(donor), start+random.IntN(40))]
		case 1:
			insert = strings.ToUpper(text[from:to])
		}
		return text[:from] + insert + text[to:]
	}
	passed := 0
	for range 30000 {
		c, donor := accepted[random.IntN(len(accepted))], accepted[random.IntN(len(accepted))]
		if c.body == "" {
			c.line = mutate(c.line, donor.line)
		} else {
			c.body = mutate(c.body, donor.body)
		}
		if roundTrip(t, c.line, c.body) {
			passed++
		}
	}
	if passed < 5000 {
		t.Errorf("only %d mutations were accepted, too few to show anything", passed)
	}
}

func TestArchiveIsNeverCompressed(t *testing.T) {
	for _, name := range []string{"file", "BZh9", "\x1f\x8b\x08", "\xfd7zXZ"} {
		var upload, rewritten bytes.Buffer
		zipped := gzip.NewWriter(&upload)
		archive := tar.NewWriter(zipped)
		err := archive.WriteHeader(&tar.Header{Name: name, Size: 2, Format: tar.FormatGNU})
		fmt.Fprint(archive, "hi")
		if err := errors.Join(err, archive.Close(), zipped.Close(), request.RewriteArchive(&rewritten, &upload)); err != nil {
			t.Fatal(err)
		}
		if compression.Detect(rewritten.Bytes()) != compression.None {
			t.Errorf("%q: the daemon would take the result for compressed", name)
		}
		if header, err := tar.NewReader(&rewritten).Next(); err != nil || path.Clean(header.Name) != name || header.Size != 2 {
			t.Errorf("%q: got %+v, %v", name, header, err)
		}
	}
}
