package route

import "bulkhead/proxy/body"

const (
	login        = "X-Registry-Auth"
	attachParams = "detachKeys logs stream stdin stdout stderr"
	logParams    = "details follow stdout stderr since until timestamps tail"
	buildParams  = `dockerfile t[] extrahosts[] securityopt[] remote q nocache cachefrom pull rm=1 forcerm memory memswap
		cpushares cpusetcpus cpusetmems cpuperiod cpuquota cgroupparent isolation ulimits buildargs shmsize squash labels
		networkmode platform target outputs version session buildid`
)

var opaque = body.Opaque{}

// Table lists every operation. The daemon's debug pages and its experimental checkpoints are left out on purpose.
var Table = []*Route{
	op(System, "SystemPing", "GET /_ping", ""),
	op(System, "SystemPingHead", "HEAD /_ping", ""),
	op(System, "SystemVersion", "GET /version", ""),
	op(System, "SystemInfo", "GET /info", ""),
	op(System, "SystemDataUsage", "GET /system/df", "type[] verbose"),
	op(System, "SystemEvents", "GET /events", "since until filters").as(Live),

	op(Container, "ContainerList", "GET /containers/json", "all limit size filters"),
	op(Container, "ContainerCreate", "POST /containers/create", "name platform").takes(body.ContainerCreate{}),
	op(Container, "ContainerPrune", "POST /containers/prune", "filters"),
	op(Container, "ContainerInspect", "GET /containers/{}/json", "size"),
	op(Container, "ContainerTop", "GET /containers/{}/top", "ps_args"),
	op(Container, "ContainerLogs", "GET /containers/{}/logs", logParams).as(Live),
	op(Container, "ContainerChanges", "GET /containers/{}/changes", ""),
	op(Container, "ContainerExport", "GET /containers/{}/export", "").as(Download),
	op(Container, "ContainerStats", "GET /containers/{}/stats", "stream=1 one-shot").as(Live),
	op(Container, "ContainerResize", "POST /containers/{}/resize", "h w").changes(false),
	op(Container, "ContainerStart", "POST /containers/{}/start", "detachKeys").refuses("checkpoint", "checkpoint-dir"),
	op(Container, "ContainerStop", "POST /containers/{}/stop", "t signal"),
	op(Container, "ContainerRestart", "POST /containers/{}/restart", "t signal"),
	op(Container, "ContainerKill", "POST /containers/{}/kill", "signal"),
	op(Container, "ContainerUpdate", "POST /containers/{}/update", "").takes(body.ContainerUpdate{}),
	op(Container, "ContainerRename", "POST /containers/{}/rename", "name"),
	op(Container, "ContainerPause", "POST /containers/{}/pause", ""),
	op(Container, "ContainerUnpause", "POST /containers/{}/unpause", ""),
	op(Container, "ContainerAttach", "POST /containers/{}/attach", attachParams).as(Raw),
	op(Container, "ContainerAttachWebsocket", "GET /containers/{}/attach/ws", attachParams).as(WebSocket).changes(true).
		headers("Origin", "Sec-Websocket-Key", "Sec-Websocket-Version", "Sec-Websocket-Protocol"),
	op(Container, "ContainerWait", "POST /containers/{}/wait", "condition").as(Live).changes(false),
	op(Container, "ContainerDelete", "DELETE /containers/{}", "v force link"),
	op(Container, "ContainerArchiveInfo", "HEAD /containers/{}/archive", "path"),
	op(Container, "ContainerArchive", "GET /containers/{}/archive", "path").as(Download).headers("Accept-Encoding"),
	op(Container, "PutContainerArchive", "PUT /containers/{}/archive", "path noOverwriteDirNonDir copyUIDGID").as(Upload),
	op(Container, "ContainerExec", "POST /containers/{}/exec", "").takes(body.ContainerExec{}),

	op(Exec, "ExecStart", "POST /exec/{}/start", "").takes(body.ExecStart{}).as(Raw),
	op(Exec, "ExecResize", "POST /exec/{}/resize", "h w").changes(false),
	op(Exec, "ExecInspect", "GET /exec/{}/json", ""),

	op(Image, "ImageList", "GET /images/json", "all filters filter digests shared-size manifests identity"),
	op(Image, "ImageCreate", "POST /images/create", "fromImage fromSrc repo tag message changes[] platform").as(Upload).headers(login),
	op(Image, "ImageLoad", "POST /images/load", "quiet platform[]").as(Upload),
	op(Image, "ImageGetAll", "GET /images/get", "names[] platform[]").as(Download),
	op(Image, "ImagePrune", "POST /images/prune", "filters"),
	op(Image, "ImageCommit", "POST /commit", "container repo tag comment author pause=1 changes[]").takes(body.Config{}),
	op(Image, "ImageInspect", "GET /images/{}/json", "manifests platform"),
	op(Image, "ImageHistory", "GET /images/{}/history", "platform"),
	op(Image, "ImageAttestations", "GET /images/{}/attestations", "platform[] type[] statement"),
	op(Image, "ImageGet", "GET /images/{}/get", "platform[]").as(Download),
	op(Image, "ImagePush", "POST /images/{}/push", "tag platform").as(Live).headers(login),
	op(Image, "ImageTag", "POST /images/{}/tag", "repo tag"),
	op(Image, "ImageDelete", "DELETE /images/{}", "force noprune platforms[]"),

	op(Registry, "SystemAuth", "POST /auth", "").takes(body.Auth{}),
	op(Registry, "ImageSearch", "GET /images/search", "term limit filters").headers(login),
	op(Registry, "DistributionInspect", "GET /distribution/{}/json", "").headers(login),

	op(Build, "ImageBuild", "POST /build", buildParams).as(Upload).headers("X-Registry-Config"),
	op(Build, "BuildPrune", "POST /build/prune", "all filters keep-storage reserved-space max-used-space min-free-space"),
	op(Build, "BuildCancel", "POST /build/cancel", "id"),
	op(Build, "Grpc", "POST /grpc", "").as(H2C),
	op(Build, "Session", "POST /session", "").as(H2C).headers("X-Docker-Expose-Session-Uuid", "X-Docker-Expose-Session-Name",
		"X-Docker-Expose-Session-Sharedkey", "X-Docker-Expose-Session-Grpc-Method"),

	op(Volume, "VolumeList", "GET /volumes", "filters"),
	op(Volume, "VolumeCreate", "POST /volumes/create", "").takes(body.VolumeCreate{}),
	op(Volume, "VolumePrune", "POST /volumes/prune", "filters"),
	op(Volume, "VolumeInspect", "GET /volumes/{}", ""),
	op(Volume, "VolumeDelete", "DELETE /volumes/{}", "force"),

	op(Network, "NetworkList", "GET /networks", "filters"),
	op(Network, "NetworkCreate", "POST /networks/create", "").takes(body.NetworkCreate{}),
	op(Network, "NetworkPrune", "POST /networks/prune", "filters"),
	op(Network, "NetworkInspect", "GET /networks/{}", "verbose scope"),
	op(Network, "NetworkDelete", "DELETE /networks/{}", ""),
	op(Network, "NetworkConnect", "POST /networks/{}/connect", "").takes(body.NetworkConnect{}),
	op(Network, "NetworkDisconnect", "POST /networks/{}/disconnect", "").takes(body.NetworkDisconnect{}),

	op(Plugin, "PluginList", "GET /plugins", "filters"),
	op(Plugin, "GetPluginPrivileges", "GET /plugins/privileges", "remote").headers(login),
	op(Plugin, "PluginPull", "POST /plugins/pull", "remote name").takes(opaque).as(Live).headers(login),
	op(Plugin, "PluginCreate", "POST /plugins/create", "name").as(Upload),
	op(Plugin, "PluginInspect", "GET /plugins/{}/json", ""),
	op(Plugin, "PluginDelete", "DELETE /plugins/{}", "force"),
	op(Plugin, "PluginEnable", "POST /plugins/{}/enable", "timeout"),
	op(Plugin, "PluginDisable", "POST /plugins/{}/disable", "force"),
	op(Plugin, "PluginUpgrade", "POST /plugins/{}/upgrade", "remote").takes(opaque).as(Live).headers(login),
	op(Plugin, "PluginPush", "POST /plugins/{}/push", "").as(Live).headers(login),
	op(Plugin, "PluginSet", "POST /plugins/{}/set", "").takes(opaque),

	op(Swarm, "SwarmInspect", "GET /swarm", ""),
	op(Swarm, "SwarmInit", "POST /swarm/init", "").takes(opaque),
	op(Swarm, "SwarmJoin", "POST /swarm/join", "").takes(opaque),
	op(Swarm, "SwarmLeave", "POST /swarm/leave", "force"),
	op(Swarm, "SwarmUpdate", "POST /swarm/update", "version rotateWorkerToken rotateManagerToken rotateManagerUnlockKey").takes(opaque),
	op(Swarm, "SwarmUnlockkey", "GET /swarm/unlockkey", ""),
	op(Swarm, "SwarmUnlock", "POST /swarm/unlock", "").takes(opaque),
	op(Swarm, "NodeList", "GET /nodes", "filters"),
	op(Swarm, "NodeInspect", "GET /nodes/{}", ""),
	op(Swarm, "NodeDelete", "DELETE /nodes/{}", "force"),
	op(Swarm, "NodeUpdate", "POST /nodes/{}/update", "version").takes(opaque),
	op(Swarm, "ServiceList", "GET /services", "filters status"),
	op(Swarm, "ServiceCreate", "POST /services/create", "").takes(opaque).headers(login),
	op(Swarm, "ServiceInspect", "GET /services/{}", "insertDefaults"),
	op(Swarm, "ServiceDelete", "DELETE /services/{}", ""),
	op(Swarm, "ServiceUpdate", "POST /services/{}/update", "version registryAuthFrom rollback").takes(opaque).headers(login),
	op(Swarm, "ServiceLogs", "GET /services/{}/logs", logParams).as(Live),
	op(Swarm, "TaskList", "GET /tasks", "filters"),
	op(Swarm, "TaskInspect", "GET /tasks/{}", ""),
	op(Swarm, "TaskLogs", "GET /tasks/{}/logs", logParams).as(Live),
	op(Swarm, "SecretList", "GET /secrets", "filters"),
	op(Swarm, "SecretCreate", "POST /secrets/create", "").takes(opaque),
	op(Swarm, "SecretInspect", "GET /secrets/{}", ""),
	op(Swarm, "SecretDelete", "DELETE /secrets/{}", ""),
	op(Swarm, "SecretUpdate", "POST /secrets/{}/update", "version").takes(opaque),
	op(Swarm, "ConfigList", "GET /configs", "filters"),
	op(Swarm, "ConfigCreate", "POST /configs/create", "").takes(opaque),
	op(Swarm, "ConfigInspect", "GET /configs/{}", ""),
	op(Swarm, "ConfigDelete", "DELETE /configs/{}", ""),
	op(Swarm, "ConfigUpdate", "POST /configs/{}/update", "version").takes(opaque),
	op(Swarm, "VolumeUpdate", "PUT /volumes/{}", "version").takes(opaque),
}
