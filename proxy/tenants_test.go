package proxy_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"bulkhead/internal/testhost"
	"bulkhead/proxy/tenant"
)

const classic = "DOCKER_BUILDKIT=0"

func TestTenantsAreKeptApart(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	rules, ledger := loadPolicy(t, "tenant", ""), tenant.NewLedger()
	ann, bob := startProxy(t, root.socket, rules, asTenant("ann", ledger)), startProxy(t, root.socket, rules, asTenant("bob", ledger))

	// Everything of ann's and of the operator's has "private" in its name.
	const furnish = `echo secret >file; printf 'FROM busybox\nCOPY file /\nVOLUME /anonymous\n' >Dockerfile
		docker build -t app:private-$WHO . >/dev/null; docker network create private-$WHO
		docker run -d --name private-$WHO --stop-timeout 0 -v private-$WHO:/data app:private-$WHO httpd -f -p 80 -h /
		docker create --name private-stopped-$WHO busybox; docker volume create private-unused-$WHO`
	ann.run(furnish, classic, "WHO=ann")
	root.run(furnish+"; docker rmi -f app:private-root", classic, "WHO=root")
	bob.run(`docker run -d --name mine --stop-timeout 0 busybox sleep 600; docker network create mine; docker volume create mine
		echo FROM busybox | docker build -t app:mine -`, classic)

	t.Run("a foreign object answers as a missing one does", func(t *testing.T) {
		for owner, e := range map[string]*endpoint{"ann": ann.on(t), "root": root.on(t)} {
			name := "private-" + owner
			container := e.run("docker inspect --type container -f '{{.Id}}' " + name)
			image := e.run("docker inspect -f '{{.Image}}' " + container)
			exec := e.expect("POST /containers/"+name+"/exec", `{"Cmd":["id"]}`, 201)[7:71]
			for kind, names := range map[string][]string{
				"container": {name, container, container[:12]},
				"exec":      {exec},
				"volume":    {name, e.run(`docker inspect -f '{{range .Mounts}}{{if eq .Destination "/anonymous"}}{{.Name}}{{end}}{{end}}' ` + container)},
				"network":   {name, e.run("docker network inspect -f '{{.Id}}' " + name), root.run("docker network inspect -f '{{.Id}}' host")},
				"image":     {image, image[7:19], "app:private-ann"},
			} {
				for _, a := range waysToName[kind] {
					for _, name := range names {
						request, body := strings.ReplaceAll(a.request, "@", name), strings.ReplaceAll(a.body, "@", name)
						got := bob.on(t).expect(request, body, 404)
						if strings.Contains(got, "bulkhead") || owner == "ann" && name != container && strings.Contains(got, container) {
							t.Errorf("%s %s gives it away: %s", request, body, got)
						}
					}
				}
			}
		}
		if !strings.Contains(fmt.Sprint(bob.audit.all()), "foreign-object") {
			t.Error("the attempts are not in the audit log")
		}
		for _, kind := range []string{"containers/private-ann/json", "volumes/private-ann", "networks/private-ann", "images/app:private-ann/json"} {
			ann.on(t).expect("GET /"+kind, "", 200)
		}
	})

	t.Run("lists, usage and events", func(t *testing.T) {
		const look = `docker ps -a --no-trunc; docker images -a --no-trunc; docker volume ls; docker network ls; docker system df -v
			docker network inspect bridge; docker events --since 1 --until 0s; docker save app | tar -xO manifest.json`
		if got := bob.on(t).run(strings.Replace(look, "save app", "save app:mine busybox", 1)); strings.Contains(got, "private") || !strings.Contains(got, "mine") {
			t.Errorf("bob sees:\n%s", got)
		}
		if got := bob.on(t).expect("GET /images/get?names=app", "", 200, "app:mine"); strings.Contains(got, "app:private") {
			t.Error("saving a repository takes another's tag along")
		}
		bob.on(t).prints(`docker info -f '{{.Containers}} {{.ContainersRunning}} {{.Images}}'; docker images -aq | sort -u | wc -l; docker volume ls -q`, "1 1 2\n4\nmine")
		got := ann.on(t).run(`docker volume create brief; docker volume rm brief; docker network create brief; docker network rm brief; sleep 1
			docker events --since 1 --until 0s --format '{{.Type}} {{.Action}}'`)
		for _, want := range []string{"container start", "volume create", "volume destroy", "network connect", "network destroy", "image tag"} {
			if !strings.Contains(got, want) {
				t.Errorf("ann's events lack %q:\n%s", want, got)
			}
		}
	})

	t.Run("names cannot be taken over", func(t *testing.T) {
		bob := bob.on(t)
		id := ann.on(t).run("docker inspect --type container -f '{{.Id}}' private-ann")
		for _, a := range []attempt{
			{"POST /volumes/create", `{"Name":"private-ann"}`}, {"POST /containers/create?name=private-ann", `{"Image":"busybox"}`},
			{"POST /containers/mine/rename?name=private-ann", ""}, {"POST /networks/create", `{"Name":"private-ann"}`},
			{"POST /images/app:mine/tag?repo=docker.io/library/app&tag=private-ann", ""}, {"POST /commit?container=mine&repo=app:private-ann", ""},
			build("t=new&t=app:private-ann"), {"POST /images/create?fromSrc=-&repo=app&tag=private-ann", ""},
			{"POST /images/create?fromImage=app&tag=private-ann", ""},
			create(`"Binds":["private-ann:/x"]`), create(`"Mounts":[{"Type":"volume","Source":"private-root","Target":"/x"}]`),
		} {
			if status, got := bob.call(a.request, a.body); status != 409 || strings.Contains(got, id) {
				t.Errorf("%v: %d %s", a, status, got)
			}
		}
		bob.expect("POST /containers/create?name="+id[:12], `{"Image":"busybox"}`, 403, "[id-like-name]")
		bob.expect("POST /networks/create", `{"Name":"bulkhead-default-carl"}`, 400, "reserved")
		for _, script := range []string{
			"docker create -l bulkhead.owner=ann busybox", "docker volume create --label bulkhead.owner=ann",
			"docker network create --label bulkhead.default-network=ann n", "docker commit -c 'LABEL bulkhead.image-owner=ann' mine",
			"echo FROM busybox | " + classic + " docker build --label bulkhead.image-owner=ann -",
			"printf 'FROM busybox\\nLABEL bulkhead.owner=ann' | " + classic + " docker build -",
		} {
			bob.fails(script, "[reserved-label]")
		}
		bob.fails(`docker commit -c 'CMD a \\' mine unowned`, "escape character")
	})

	t.Run("shared images", func(t *testing.T) {
		for _, script := range []string{
			"docker rmi -f busybox", "docker tag app:mine busybox", "docker tag busybox postgres", "docker commit mine busybox",
			"docker push busybox", "docker export mine | docker import - busybox", "echo FROM scratch | " + classic + " docker build -t busybox -",
		} {
			bob.on(t).fails(script, "[shared-image]")
		}
		bob.on(t).fails("docker pull -a app", "[all-tags]")
		bob.on(t).run("docker commit mine committed; docker export mine | docker import - imported; docker tag imported tagged")
		for _, name := range []string{"committed", "imported", "tagged"} {
			ann.on(t).expect("GET /images/"+name+"/json", "", 404)
		}
		// What the operator starts from a tenant's image stays the operator's.
		root.on(t).run("docker create --name private-from-bob committed; docker create --name private-from-bob2 app:mine")
		bob.on(t).prints("docker ps -a --format '{{.Names}}'", "mine")
		root.on(t).run("docker rm private-from-bob private-from-bob2")
	})

	t.Run("builds", func(t *testing.T) {
		for dockerfile, want := range map[string]string{
			`FROM app:private-ann`:                                                   "No such image",
			`ARG WHO=ann\nfrom app:private-$WHO`:                                     "No such image",
			`FROM busybox\nCOPY --from=app:private-ann /file /`:                      "No such image",
			`FROM busybox\nCOPY \\\n --from="app:private-ann" /file /`:               "No such image",
			`FROM busybox\nARG K=bulkhead.owner\nLABEL $K=ann`:                       "variable",
			`FROM busybox\nONBUILD LABEL a=b`:                                        "ONBUILD LABEL",
			`ARG A=xxxxxxxx\n` + strings.Repeat(`ARG A=$A$A\n`, 40) + `FROM busybox`: "too long",
			`FROM busybox AS a\nONBUILD COPY --from=app:private-ann /file /`:         "ONBUILD",
			`FROM busybox\nRUN true <<E\nFROM app:private-ann\nE`:                    "here-document",
			`FROM busybox\nADD http://127.0.0.1:1/x /`:                               "download",
			`FROM busybox\nENV U=ttp://127.0.0.1:1/x\nADD h$U /`:                     "download",
		} {
			bob.on(t).fails("printf '"+dockerfile+"' | "+classic+" docker build -", want)
		}
		bob.on(t).fails(`docker commit -c 'ONBUILD COPY --from=app:private-ann /file /' mine trap; echo FROM trap | `+classic+` docker build -`, "ONBUILD")
		// A step that one tenant ran on its own network is not another's cached result.
		const random = `printf 'FROM busybox\nRUN cat /proc/sys/kernel/random/uuid >/id' >Dockerfile; docker run --rm $(docker build -q . 2>/dev/null) cat /id`
		if first := ann.on(t).run(random, classic); first != ann.on(t).run(random, classic) || first == bob.on(t).run(random, classic) {
			t.Error("the build cache should serve its tenant, and no other")
		}
	})

	t.Run("networks", func(t *testing.T) {
		ip := ann.on(t).run(`docker inspect --type container -f '{{.NetworkSettings.Networks.bridge.IPAddress}}' private-ann`)
		fetch := "docker run --rm busybox sh -c 'timeout 3 wget -qO- http://" + ip + "/file || exit 9'"
		ann.on(t).prints(fetch, "secret")
		bob.on(t).fails(fetch, "Terminated")
		// A stopped container must not follow its network's name to a new owner.
		bob.on(t).run(`docker network create bait; docker create --name waiting --network bait busybox ip route
			docker create --name detached --network bait busybox ip route; docker network disconnect bait detached; docker network rm bait`)
		ann.on(t).run("docker network create bait")
		bob.on(t).fails("docker start -a waiting", "not found")
		if got, _ := bob.on(t).shell("docker start -a detached"); strings.Contains(got, "eth0") {
			t.Errorf("the container joined another's network: %s", got)
		}
		ann.on(t).run("docker network rm bait")
	})

	t.Run("prunes", func(t *testing.T) {
		const inventory = `{ docker ps -a --format '{{.Names}}'; docker volume ls -q; docker network ls --format '{{.Name}}'
			docker images --format '{{.Repository}}:{{.Tag}}'; } | grep -E 'private|busybox' | sort`
		before := root.on(t).run(inventory)
		bob.on(t).prints(`{ docker rm -f mine; docker system prune -af --volumes; } >/dev/null
			docker ps -aq; docker volume ls -q; docker network ls --format '{{.Name}}'; docker images --format '{{.Repository}}'`, "bridge\nbusybox")
		root.on(t).prints(inventory, before)
	})
}

// waysToName are the requests that can name an object, with @ in its place.
var waysToName = map[string][]attempt{
	"container": {
		{"GET /containers/@/json", ""}, {"GET /containers/@/logs?stdout=1", ""}, {"GET /containers/@/export", ""}, {"GET /containers/@/top", ""},
		{"GET /containers/@/stats", ""}, {"GET /containers/@/changes", ""}, {"GET /containers/@/archive?path=/", ""}, {"HEAD /containers/@/archive?path=/", ""},
		{"PUT /containers/@/archive?path=/", ""}, {"GET /containers/@/attach/ws", ""}, {"POST /containers/@/attach", ""}, {"POST /containers/@/wait", ""},
		{"POST /containers/@/kill", ""}, {"POST /containers/@/stop", ""}, {"POST /containers/@/start", ""}, {"POST /containers/@/pause", ""},
		{"POST /containers/@/rename?name=x", ""}, {"POST /containers/@/update", "{}"}, {"POST /containers/@/exec", `{"Cmd":["id"]}`},
		{"DELETE /containers/@?force=1", ""}, {"DELETE /containers/@/alias?link=1", ""}, {"POST /commit?container=@", ""},
		{`GET /containers/json?filters={"before":["@"]}`, ""}, build("networkmode=container:@"),
		{"POST /networks/mine/connect", `{"Container":"@"}`}, {"POST /networks/mine/disconnect", `{"Container":"@"}`},
		create(`"NetworkMode":"container:@"`), create(`"PidMode":"container:@"`), create(`"IpcMode":"container:@"`),
		create(`"VolumesFrom":["@:ro"]`), create(`"Links":["@:alias"]`),
	},
	"exec": {{"POST /exec/@/start", "{}"}, {"GET /exec/@/json", ""}, {"POST /exec/@/resize?h=1&w=1", ""}},
	"volume": {
		{"GET /volumes/@", ""}, {"DELETE /volumes/@?force=1", ""},
	},
	"network": {
		{"GET /networks/@", ""}, {"DELETE /networks/@", ""}, {"POST /networks/@/connect", `{"Container":"mine"}`},
		create(`"NetworkMode":"@"`), build("networkmode=@"),
		{"POST /containers/create", `{"Image":"busybox","NetworkingConfig":{"EndpointsConfig":{"@":{}}}}`},
	},
	"image": {
		{"GET /images/@/json", ""}, {"GET /images/@/history", ""}, {"GET /images/@/get", ""}, {"GET /images/get?names=busybox&names=@", ""},
		{"DELETE /images/@?force=1", ""}, {"POST /images/@/tag?repo=x", ""}, {"POST /images/@/push", ""}, {`GET /images/json?filters={"since":["@"]}`, ""},
		{"POST /containers/create", `{"Image":"@"}`}, create(`"Mounts":[{"Type":"image","Source":"@","Target":"/x"}]`),
	},
}

func TestEndpointNetworkIDIsOverwritten(t *testing.T) {
	root := &endpoint{t: t, socket: testhost.Dockerd(t)}
	bob := startProxy(t, root.socket, loadPolicy(t, "tenant", ""), asTenant("bob", tenant.NewLedger()))
	other := root.run("docker network create other")
	bob.run("docker network create first; docker network create second")
	bob.expect("POST /containers/create?name=cc", `{"Image":"busybox","Cmd":["sleep","600"],"HostConfig":{"NetworkMode":"first"},
		"NetworkingConfig":{"EndpointsConfig":{"first":{"NetworkID":"`+other+`"}}}}`, 201)
	bob.expect("POST /networks/second/connect", `{"Container":"cc","EndpointConfig":{"NetworkID":"`+other+`"}}`, 200)
	bob.run("docker start cc")
	root.prints("docker network inspect -f '{{len .Containers}}' other first second", "0\n1\n1")
}

// Only daemons newer than the one in the tests group their usage so.
func TestItemizedUsageIsScoped(t *testing.T) {
	socket := filepath.Join(shortDir(t), "daemon.sock")
	mockDaemon(t, socket, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"VolumeUsage":{"ActiveCount":2,"TotalCount":2,"TotalSize":30,"Items":[
			{"Name":"a","Labels":{"bulkhead.owner":"ann"},"UsageData":{"Size":10}},{"Name":"private","UsageData":{"Size":20}}]},
			"BuildCacheUsage":{"Items":[{"Description":"private"}]},"LaterUsage":{"Items":["private"]}}`)
	})
	got := startProxy(t, socket, loadPolicy(t, "tenant", ""), asTenant("ann", tenant.NewLedger())).
		expect("GET /v1.52/system/df", "", 200, `"TotalCount":1,"TotalSize":10,"Items":[{"Name":"a"`)
	if strings.Contains(got, "private") {
		t.Errorf("got %s", got)
	}
}

func TestARunningBuildHoldsItsTag(t *testing.T) {
	daemon, rules, ledger := testhost.Dockerd(t), loadPolicy(t, "tenant", ""), tenant.NewLedger()
	ann, bob := startProxy(t, daemon, rules, asTenant("ann", ledger)), startProxy(t, daemon, rules, asTenant("bob", ledger))
	bob.run("echo FROM busybox | docker build -t mine -", classic)
	building := ann.dial()
	fmt.Fprint(building, "POST /v1.41/build?t=wanted HTTP/1.1\r\n"+chunked+"\r\n")
	eventually(t, "the build is admitted", func() bool { return len(ann.audit.all()) == 1 })
	bob.expect("POST /images/mine/tag?repo=wanted", "", 409, "[name-taken]")
	building.Close()
	eventually(t, "the name is free again", func() bool { status, _ := bob.call("POST /images/mine/tag?repo=wanted", ""); return status == 201 })
}

func TestWhatTenancySets(t *testing.T) {
	ann := startProxy(t, testhost.Dockerd(t), loadPolicy(t, "tenant", ""), asTenant("ann", tenant.NewLedger()))
	ann.prints(`id=$(docker run -d -P --expose 81 -p 8080:80 busybox sleep 600); docker port $id | sed 's/:[0-9]\{5\}$//' | sort
		docker inspect -f '{{.HostConfig.CgroupnsMode}} {{.HostConfig.CapDrop}}' $id; docker exec $id mknod /n c 1 3 2>&1 || true`,
		"80/tcp -> 127.0.0.1:8080\n81/tcp -> 127.0.0.1\nprivate [MKNOD NET_RAW]\nmknod: /n: Operation not permitted")
	ann.run("docker network create own")
	ann.expect("POST /containers/create", `{"Image":"busybox","MacAddress":"02:42:ac:11:00:99","HostConfig":{"NetworkMode":"own"}}`, 400, "MAC address")
	ann.fails("docker network rm bridge", "[default-network]")
}
