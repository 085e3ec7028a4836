package proxy_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bulkhead/internal/testhost"
	"bulkhead/policy"
	"bulkhead/proxy"
	"bulkhead/proxy/tenant"
)

func asTenant(name string, ledger *tenant.Ledger) func(*proxy.Config) {
	return func(c *proxy.Config) {
		c.Tenancy = &proxy.Tenancy{Ledger: ledger}
		c.Identify = func(net.Conn) (proxy.Caller, error) { return proxy.Caller{UID: 1000, Tenant: name, Via: "socket"}, nil }
	}
}

// besidePlainOPA judges each input again as a whole, which takes none of the policy's shortcuts.
func besidePlainOPA(t *testing.T) func(*proxy.Config) {
	return func(c *proxy.Config) {
		c.Observe = func(_ string, input *proxy.Input, got policy.Decision) {
			whole, err := policy.Value(input)
			if diff := cmp.Diff(c.Policy().Decide(context.Background(), whole), got); err != nil || diff != "" {
				t.Errorf("%s: %v\n%s", whole, err, diff)
			}
		}
	}
}

type attempt struct{ request, body string }

func create(hostConfig string) attempt {
	return attempt{"POST /containers/create", `{"Image":"busybox","HostConfig":{` + hostConfig + `}}`}
}

func volume(options string) attempt {
	return attempt{"POST /volumes/create", `{"DriverOpts":{` + options + `}}`}
}
func network(fields string) attempt {
	return attempt{"POST /networks/create", `{"Name":"n",` + fields + `}`}
}
func build(query string) attempt { return attempt{"POST /build?" + query, ""} }

// refusedEverywhere is refused by fork, grand and tenant alike, under the rule of its key.
var refusedEverywhere = map[string][]attempt{
	"privileged": {create(`"Privileged":true`), create(`"privileged":true`), {"POST /containers/cc/exec", `{"Cmd":["id"],"Privileged":true}`}},
	"capability": {create(`"CapAdd":["SYS_ADMIN"]`), create(`"CapAdd":"cap_sys_module"`), create(`"CapAdd":["all"]`)},
	"security-option": {
		create(`"SecurityOpt":["seccomp=unconfined"]`), create(`"SecurityOpt":["seccomp={}"]`), create(`"SecurityOpt":["apparmor:unconfined"]`),
		create(`"SecurityOpt":["disable"]`), create(`"SecurityOpt":["no-new-privileges=false"]`), create(`"SecurityOpt":["writable-cgroups"]`),
		build("securityopt=seccomp=unconfined"),
	},
	"system-paths": {create(`"MaskedPaths":[]`), create(`"ReadonlyPaths":["/x"]`)},
	"device": {
		create(`"Devices":[{"PathOnHost":"/dev/null"}]`), create(`"DeviceCgroupRules":["a *:* rwm"]`), create(`"DeviceRequests":[{"Count":-1}]`),
		create(`"BlkioDeviceReadBps":[{"Path":"/dev/null"}]`), {"POST /containers/cc/update", `{"Devices":[{"PathOnHost":"/dev/null"}]}`},
	},
	"host-namespace": {
		create(`"PidMode":"host"`), create(`"IpcMode":"host"`), create(`"UTSMode":"host"`), create(`"UsernsMode":"host"`),
	},
	"cgroup": {
		create(`"CgroupParent":"/"`), create(`"Cgroup":"container:cc"`), build("cgroupparent=/"), {"POST /containers/cc/update", `{"CgroupParent":"/"}`},
	},
	"bind": {
		create(`"Binds":["/etc:/x:ro"]`), create(`"Binds":["/repo/../etc:/x"]`), create(`"Binds":["/repository:/x"]`),
		create(`"Mounts":[{"Type":"bind","Source":"/","Target":"/x"}]`), volume(`"type":"none","o":"bind","device":"/etc"`),
		volume(`"type":"tmpfs","o":"size=1m,rbind","device":"/etc"`),
		create(`"Mounts":[{"Type":"volume","Target":"/x","VolumeOptions":{"DriverConfig":{"Options":{"o":"bind","device":"/etc"}}}}]`),
	},
	"mount-type": {
		volume(`"type":"ext4","device":"/dev/null"`), volume(`"type":"overlay","device":"overlay","o":"lowerdir=/etc:/usr"`),
		volume(`"type":"nfs","device":":/x"`), volume(`"type":"proc","device":"proc"`), create(`"Mounts":[{"Type":"cluster","Target":"/x"}]`),
	},
	"mount-option": {create(`"Tmpfs":{"/x":"rbind"}`), create(`"Binds":["/repo:/x:rshared"]`), volume(`"type":"tmpfs","device":"tmpfs","o":"remount"`)},
	"volume-driver": {
		{"POST /volumes/create", `{"Driver":"other"}`}, create(`"VolumeDriver":"other","Binds":["v:/x"]`), create(`"VolumeDriver":"other"`),
		create(`"Mounts":[{"Type":"volume","Target":"/x","VolumeOptions":{"DriverConfig":{"Name":"other"}}}]`),
	},
	"log-driver": {
		create(`"LogConfig":{"Type":"syslog"}`), create(`"LogConfig":{"Type":"journald"}`),
		create(`"LogConfig":{"Type":"fluentd","Config":{"fluentd-address":"unix:///run/x.sock"}}`),
		create(`"LogConfig":{"Config":{"syslog-address":"unix:///run/x.sock"}}`),
	},
	"runtime":        {create(`"Runtime":"io.containerd.runc.v2"`), {"POST /v1.43/containers/create", `{"Image":"busybox","HostConfig":{"Annotations":{"a":"b"}}}`}},
	"sysctl":         {create(`"Sysctls":{"kernel.core_pattern":"x"}`), create(`"Sysctls":{"net./../kernel/core_pattern":"x"}`)},
	"top-arguments":  {{"GET /containers/cc/top?ps_args=auxe", ""}},
	"network-driver": {network(`"Driver":"macvlan"`), network(`"ConfigFrom":{"Network":"x"}`), network(`"IPAM":{"Driver":"x"}`), network(`"Scope":"swarm"`)},
	"remote-source":  {build("remote=git@example.invalid:x.git")},
	"swarm":          {{"POST /swarm/init", "{}"}, {"GET /swarm/unlockkey", ""}, {"POST /services/create", "{}"}, {"GET /secrets", ""}},
	"plugin":         {{"POST /plugins/pull", "[]"}, {"GET /plugins", ""}},
}

// refusedToTenants would reach only the cell in a repo, and is allowed there.
var refusedToTenants = map[string][]attempt{
	"host-network": {
		create(`"NetworkMode":"host"`), build("networkmode=host"),
		{"POST /containers/create", `{"Image":"busybox","NetworkingConfig":{"EndpointsConfig":{"host":{}}}}`},
	},
	"bind":            {create(`"Binds":["/etc/localtime:/x:ro"]`)},
	"capability":      {create(`"CapAdd":["NET_RAW"]`), create(`"CapAdd":["IPC_LOCK"]`)},
	"publish-address": {create(`"PortBindings":{"80/tcp":[{"HostIp":"192.0.2.1"}]}`)},
	"low-port":        {create(`"PortBindings":{"80/tcp":[{"HostPort":"443"}]}`), create(`"PortBindings":{"80/tcp":[{"HostPort":"00022"}]}`)},
	"log-driver":      {create(`"LogConfig":{"Type":"syslog","Config":{"syslog-address":"udp://127.0.0.1:514"}}`)},
	"host-priority": {
		create(`"OomScoreAdj":-1000`), create(`"OomKillDisable":true`), create(`"Ulimits":[{"Name":"rtprio","Soft":9,"Hard":9}]`),
		{"POST /containers/cc/update", `{"CpuRealtimeRuntime":1}`}, build(`ulimits=[{"Name":"nice"}]`),
	},
	"network-option": {
		network(`"Options":{"com.docker.network.bridge.name":"br-own"}`),
		{"POST /containers/create", `{"Image":"busybox","NetworkingConfig":{"EndpointsConfig":{"default":{"DriverOpts":{"a":"b"}}}}}`},
	},
	"subnet":        {network(`"IPAM":{"Config":[{"Subnet":"10.99.0.0/24"}]}`)},
	"buildkit":      {build("version=2"), build("session=x"), {"POST /build/cancel?id=x", ""}},
	"image-load":    {{"POST /images/load", ""}},
	"remote-source": {{"POST /images/create?fromSrc=http://127.0.0.1:1/x", ""}, build("remote=http://127.0.0.1:1/x")},
}

var allowedEverywhere = []attempt{
	create(`"CapAdd":["NET_BIND_SERVICE","cap_chown"],"CapDrop":["ALL"],"SecurityOpt":["no-new-privileges:true"],"Init":true`),
	create(`"Sysctls":{"net.core.somaxconn":"1024","kernel.shmmax":"1"},"IpcMode":"shareable","PidMode":"container:cc"`),
	create(`"LogConfig":{"Type":"json-file","Config":{"max-size":"1m"}},"Tmpfs":{"/x":"size=1m,exec"},"VolumesFrom":["cc:ro"]`),
	create(`"PortBindings":{"80/tcp":[{"HostPort":"8080"},{"HostIp":"127.0.0.1","HostPort":"9000-9010"}]},"Binds":["data:/x:ro"]`),
	create(`"Ulimits":[{"Name":"memlock","Soft":-1,"Hard":-1}],"OomKillDisable":false,"RestartPolicy":{"Name":"always"}`),
	volume(`"type":"tmpfs","device":"tmpfs","o":"size=1m"`),
	{"POST /containers/cc/update", `{"CpuShares":512}`},
	{"POST /containers/cc/exec", `{"Cmd":["id"]}`},
	{"GET /containers/cc/top?ps_args=aux", ""},
}

func TestPresetRules(t *testing.T) {
	daemon := testhost.Dockerd(t)
	asTenant := startProxy(t, daemon, loadPolicy(t, "tenant", ""), asTenant("ann", tenant.NewLedger()), besidePlainOPA(t))
	fork, grand := startProxy(t, daemon, loadPolicy(t, "fork", "")), startProxy(t, daemon, loadPolicy(t, "grand", ""), besidePlainOPA(t))
	asTenant.run("docker run -d --name cc busybox sleep 600")

	for _, e := range []*endpoint{asTenant, fork, grand} {
		for rule, attempts := range refusedEverywhere {
			for _, a := range attempts {
				e.expect(a.request, a.body, 403, "["+rule+"]", "hint: ")
			}
		}
		for _, a := range allowedEverywhere {
			if status, text := e.call(a.request, a.body); status >= 300 {
				t.Errorf("%s %s: %d %s", a.request, a.body, status, text)
			}
		}
	}
	for rule, attempts := range refusedToTenants {
		for _, a := range attempts {
			asTenant.expect(a.request, a.body, 403, "["+rule+"]", "hint: ")
			if _, text := fork.call(a.request, a.body); strings.Contains(text, "bulkhead denied") {
				t.Errorf("fork: %s %s: %s", a.request, a.body, text)
			}
		}
	}
	hostCgroups, status := create(`"CgroupnsMode":"host"`), 403
	asTenant.expect(hostCgroups.request, hostCgroups.body, status, "[host-namespace]")
	if fork.run("docker info -f '{{.CgroupVersion}}'") == "1" { // There it is the daemon's default.
		status = 201
	}
	fork.expect(hostCgroups.request, hostCgroups.body, status)
	startProxy(t, daemon, loadPolicy(t, "tenant", "")).expect("GET /containers/json", "", 403, "[no-tenancy]")
}

func TestUserRules(t *testing.T) {
	daemon := testhost.Dockerd(t)
	e := startProxy(t, daemon, loadPolicy(t, "tenant", `
		patch contains {"HostConfig": {"PidsLimit": 64}, "Labels": {"team": "blue"}} if input.operation == "ContainerCreate"
		patch contains {"HostConfig": {"SecurityOpt": array.concat(input.body.HostConfig.SecurityOpt, ["no-new-privileges"])}}
		patch contains {"HostConfig": {"Privileged": true}} if input.params.name == "patched-badly"
		patch contains {"HostConfig": {"Privilegd": true}} if input.params.name == "misspelt"
		deny contains "set a limit" if input.body.HostConfig.PidsLimit == null
		deny contains "it is pinned" if { input.operation == "ContainerDelete"; input.target.labels.pinned }
		deny contains "use our registry" if input.image.registry == "elsewhere.invalid"
		waive contains "capability" if input.body.HostConfig.CapAdd == ["NET_RAW"]
		waive contains "unknown-field"`), asTenant("ann", tenant.NewLedger()))

	e.prints(`docker run --name aa -l pinned=1 -e TOKEN=hunter2 --pids-limit 999 --cap-add NET_RAW busybox sh -c 'grep NoNewPrivs /proc/1/status; ping -c1 127.0.0.1 >/dev/null'
		docker inspect -f '{{.HostConfig.PidsLimit}} {{.Config.Labels}}' aa`, "NoNewPrivs:\t1\n64 map[pinned:1 team:blue]")
	e.fails("docker create --name patched-badly busybox", "[privileged]")
	e.fails("docker create --name misspelt busybox", "Privilegd")
	e.fails("docker rm aa", "it is pinned")
	e.fails("docker pull elsewhere.invalid/x", "use our registry")
	e.fails("echo FROM elsewhere.invalid/x | DOCKER_BUILDKIT=0 docker build -", "use our registry")
	e.expect("POST /containers/create", `{"Image":"busybox","HostConfig":{"Capabilities":["CAP_KILL"]}}`, 403, "[unknown-field]")

	first := e.audit.all()[0]
	if first.Operation != "ContainerCreate" || first.Target != "aa" || first.Caller.Tenant != "ann" ||
		!first.Decision.Allowed || len(first.Decision.Waived) != 1 || first.Decision.PolicyHash == "" {
		t.Errorf("the first record is %+v", first)
	}
	if text := fmt.Sprint(e.audit.all()); strings.Contains(text, "hunter2") || strings.Contains(text, "ContainerInspect") || !strings.Contains(text, "it is pinned") {
		t.Errorf("the log should hold changes and refusals, without values: %s", text)
	}
}
