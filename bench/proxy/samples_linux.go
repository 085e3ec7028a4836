package main

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

const (
	tenant     = "ann"
	streamer   = "shop-db-1" // the container of the streams
	ownerLabel = `"bulkhead.owner":"` + tenant + `",`
	listSize   = 20_000
	variants   = 16 // of each list
	images     = 8
)

func id(parts ...any) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, parts...))) }

// containerList has owner in the labels of each entry.
func containerList(variant int, owner string) string {
	var entries []string
	for size := 0; size < listSize; size += len(entries[len(entries)-1]) {
		n := variant*100 + len(entries)
		entries = append(entries, fmt.Sprintf(`{"Id":"%s","Names":["/shop-web-%d"],"Image":"shop/web:%[2]d","ImageID":"sha256:%[3]s",`+
			`"Command":"/entrypoint.sh serve","Created":1767225600,"Ports":[{"IP":"127.0.0.1","PrivatePort":80,"PublicPort":8080,"Type":"tcp"}],`+
			`"Labels":{%s"com.docker.compose.config-hash":"%[3]s","com.docker.compose.project":"shop","com.docker.compose.service":"web"},`+
			`"State":"running","Status":"Up 3 hours","HostConfig":{"NetworkMode":"shop_default"},"NetworkSettings":{"Networks":{"shop_default":`+
			`{"IPAMConfig":null,"Links":null,"Aliases":null,"NetworkID":"%[3]s","EndpointID":"%[1]s","Gateway":"172.18.0.1","IPAddress":"172.18.0.2",`+
			`"IPPrefixLen":16,"MacAddress":"02:42:ac:12:00:02"}}},"Mounts":[]}`, id(n), n, id("image", n), owner))
	}
	return "[" + strings.Join(entries, ",") + "]\n"
}

// volumeList returns the daemon's list, of which a quarter is another's, and what the tenant is to see of it.
func volumeList(variant int) (whole, shown string) {
	const entry = `{"CreatedAt":"2026-01-01T00:00:00Z","Driver":"local","Labels":{%s"com.docker.compose.project":"shop-%d",` +
		`"com.docker.compose.version":"2.26.1","com.docker.compose.volume":"data"},"Mountpoint":"/var/lib/docker/volumes/shop-%[2]d_data/_data",` +
		`"Name":"shop-%[2]d_data","Options":%s,"Scope":"local"}`
	var all, own []string
	for size := 0; size < listSize; size += len(all[len(all)-1]) {
		n, options, hidden := variant*100+len(all), "null", "null"
		if n%3 == 0 {
			options, hidden = `{"device":"//files/shop","o":"password=hunter2","type":"cifs"}`, `{"device":"<redacted>","o":"<redacted>","type":"<redacted>"}`
		}
		if n%4 == 0 {
			all = append(all, fmt.Sprintf(entry, `"bulkhead.owner":"bob",`, n, options))
		} else {
			all, own = append(all, fmt.Sprintf(entry, ownerLabel, n, options)), append(own, fmt.Sprintf(entry, "", n, hidden))
		}
	}
	const list = `{"Volumes":[%s],"Warnings":null}` + "\n"
	return fmt.Sprintf(list, strings.Join(all, ",")), fmt.Sprintf(list, strings.Join(own, ","))
}

func imageInspect(n int) string {
	const config = `{"Hostname":"","Domainname":"","User":"","AttachStdin":false,"AttachStdout":false,"AttachStderr":false,` +
		`"ExposedPorts":{"80/tcp":{}},"Tty":false,"OpenStdin":false,"StdinOnce":false,"Env":["PATH=/usr/local/bin:/usr/bin:/bin","LANG=C.UTF-8"],` +
		`"Cmd":["serve"],"Image":"","Volumes":null,"WorkingDir":"/app","Entrypoint":["/entrypoint.sh"],"OnBuild":null,"Labels":{"maintainer":"shop"}}`
	return fmt.Sprintf(`{"Id":"sha256:%s","RepoTags":["shop/web:%d"],"RepoDigests":["shop/web@sha256:%[1]s"],"Parent":"","Comment":"",`+
		`"Created":"2026-01-01T00:00:00Z","DockerVersion":"20.10.24","Author":"","Config":%[3]s,"Architecture":"amd64","Os":"linux","Size":187654321,`+
		`"GraphDriver":{"Data":{"MergedDir":"/var/lib/docker/overlay2/%[1]s/merged","UpperDir":"/var/lib/docker/overlay2/%[1]s/diff",`+
		`"WorkDir":"/var/lib/docker/overlay2/%[1]s/work"},"Name":"overlay2"},"RootFS":{"Type":"layers","Layers":["sha256:%[1]s","sha256:%[1]s",`+
		`"sha256:%[1]s"]},"Metadata":{"LastTagTime":"0001-01-01T00:00:00Z"}}`+"\n", id("image", n), n, config)
}

const networkInspect = `{"Name":"bulkhead-default-` + tenant + `","Id":"5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592",` +
	`"Created":"2026-01-01T00:00:00Z","Scope":"local","Driver":"bridge","EnableIPv6":false,"IPAM":{"Driver":"default","Options":null,` +
	`"Config":[{"Subnet":"172.18.0.0/16","Gateway":"172.18.0.1"}]},"Internal":false,"Attachable":false,"Ingress":false,"ConfigFrom":{"Network":""},` +
	`"ConfigOnly":false,"Containers":{},"Options":{},"Labels":{"bulkhead.default-network":"` + tenant + `"}}` + "\n"

// createBody is what `docker run` sends. It takes the job's number, the image's, a host port and a memory limit.
const createBody = `{"Hostname":"","Domainname":"","User":"","AttachStdin":false,"AttachStdout":true,"AttachStderr":true,` +
	`"ExposedPorts":{"80/tcp":{}},"Tty":false,"OpenStdin":false,"StdinOnce":false,"Env":["JOB=%[1]d","LANG=C.UTF-8"],"Cmd":["work","--job","%[1]d"],` +
	`"Image":"shop/web:%[2]d","Volumes":{},"WorkingDir":"","Entrypoint":null,"OnBuild":null,"Labels":{"job":"%[1]d"},"HostConfig":{"Binds":null,` +
	`"ContainerIDFile":"","LogConfig":{"Type":"","Config":{}},"NetworkMode":"default","PortBindings":{"80/tcp":[{"HostIp":"","HostPort":"%[3]s"}]},` +
	`"RestartPolicy":{"Name":"no","MaximumRetryCount":0},"AutoRemove":true,"VolumeDriver":"","VolumesFrom":null,"CapAdd":null,"CapDrop":null,` +
	`"CgroupnsMode":"","Dns":[],"DnsOptions":[],"DnsSearch":[],"ExtraHosts":null,"GroupAdd":null,"IpcMode":"","Cgroup":"","Links":null,` +
	`"OomScoreAdj":0,"PidMode":"","Privileged":false,"PublishAllPorts":false,"ReadonlyRootfs":false,"SecurityOpt":null,"UTSMode":"","UsernsMode":"",` +
	`"ShmSize":0,"ConsoleSize":[0,0],"Isolation":"","CpuShares":0,"Memory":%[4]d,"NanoCpus":0,"CgroupParent":"","BlkioWeight":0,"BlkioWeightDevice":[],` +
	`"BlkioDeviceReadBps":[],"BlkioDeviceWriteBps":[],"BlkioDeviceReadIOps":[],"BlkioDeviceWriteIOps":[],"CpuPeriod":0,"CpuQuota":0,` +
	`"CpuRealtimePeriod":0,"CpuRealtimeRuntime":0,"CpusetCpus":"","CpusetMems":"","Devices":[],"DeviceCgroupRules":null,"DeviceRequests":null,` +
	`"MemoryReservation":0,"MemorySwap":0,"MemorySwappiness":-1,"OomKillDisable":false,"PidsLimit":0,"Ulimits":null,"CpuCount":0,"CpuPercent":0,` +
	`"IOMaximumIOps":0,"IOMaximumBandwidth":0,"MaskedPaths":null,"ReadonlyPaths":null},"NetworkingConfig":{"EndpointsConfig":{}}}`

// otherRules are about operations that the benchmark never asks for, and between them read most of the input.
func otherRules(count int) string {
	conditions := []string{
		`input.operation == "ContainerExec"; input.body.User == "user-%d"`,
		`input.operation in {"ContainerKill", "ContainerStop"}; input.target.labels.team == "team-%d"`,
		`input.operation == "ImageCreate"; startswith(input.image.repository, "team-%d/")`,
		`input.operation == "ContainerRename"; endswith(input.params.name, "-%d")`,
		`input.operation == "NetworkCreate"; input.body.Labels.team == "team-%d"`,
	}
	text := []byte("package bulkhead.docker\n")
	for n := range count {
		text = fmt.Appendf(text, "deny contains \"rule %d\" if { "+conditions[n%len(conditions)]+" }\n", n, n)
	}
	return string(text)
}
