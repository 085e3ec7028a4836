"""Calls every method of docker-py's APIClient, and prints each one's outcome."""

import inspect
import io
import os
import re
import socket
import tarfile
import time

import docker

api = docker.APIClient(os.environ["DOCKER_HOST"], version="auto", timeout=120)
registry = os.environ["REGISTRY"]
called = set()


def call(method, *args, show=lambda result: "ok", **kwargs):
    called.add(method)
    result = None
    try:
        result = getattr(api, method)(*args, **kwargs)
        outcome = show(result)
    except docker.errors.APIError as error:
        outcome = "denied" if "bulkhead denied" in str(error) else f"error {error.status_code}"
    print(f"{method}: {outcome!r}")
    return result


def failures(progress):
    return [step["error"] for step in progress if "error" in step]


def talk(stream):
    stream._sock.sendall(b"ping\n")
    stream._sock.shutdown(socket.SHUT_WR)
    return stream.read()


def tar(name, data):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as writer:
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        writer.addfile(entry, io.BytesIO(data))
    return archive.getvalue()


def members(chunks):
    return tarfile.open(fileobj=io.BytesIO(b"".join(chunks))).getnames()


start = int(time.time())
call("ping", show=bool)
call("version", show=lambda v: v["ApiVersion"])
call("info", show=lambda i: (i["Containers"], i["OSType"]))
call("login", "ann", "wrong", registry=registry)
call("login", "ann", "hunter2", registry=registry, show=lambda r: r["Status"])

call("create_volume", "vol", labels={"a": "b"}, show=lambda v: v["Labels"])
call("inspect_volume", "vol", show=lambda v: v["Driver"])
call("volumes", filters={"label": "a"}, show=lambda v: [x["Name"] for x in v["Volumes"]])
call("create_network", "net", check_duplicate=True, internal=True, labels={"a": "b"})
call("networks", names=["net", "bridge"], show=lambda found: sorted(n["Name"] for n in found))
call("inspect_network", "net", show=lambda n: (n["Internal"], n["Labels"]))

host = api.create_host_config(
    binds=["vol:/data"], mounts=[docker.types.Mount("/scratch", None, type="tmpfs")], port_bindings={80: None},
    mem_limit="64m", memswap_limit=-1, pids_limit=99, dns=["10.0.0.1"], extra_hosts={"h": "10.0.0.2"}, group_add=[5], init=False,
    ulimits=[docker.types.Ulimit(name="nofile", soft=99, hard=99)], log_config={"type": "json-file"},
    restart_policy={"Name": "on-failure", "MaximumRetryCount": 0}, shm_size="1m", cap_drop=["CHOWN"])
call("create_container", "busybox", "sh -c 'echo started; read word; echo $word; sleep 600'", name="box", host_config=host,
     stdin_open=True, detach=True, ports=[80], volumes=["/anonymous"], environment={"A": "1"}, labels=["l"], user=0,
     mac_address="02:42:ac:11:00:99", stop_timeout=0, healthcheck={"test": "true", "interval": 10**9}, domainname="d")
call("start", "box")
call("logs", "box", stream=True, follow=True, show=next)
attached = call("attach", "box", stream=True)
call("attach_socket", "box", {"stdin": 1, "stdout": 1, "stream": 1}, show=lambda s: (s._sock.sendall(b"hi\n"), s.read(11), s.close()))
print(next(attached))
call("containers", filters={"label": "l"}, show=lambda found: [(c["Names"], list(c["NetworkSettings"]["Networks"])) for c in found])
call("inspect_container", "box", show=lambda c: (c["Config"]["Labels"], c["Config"]["Env"], c["HostConfig"]["PidsLimit"],
                                                 c["NetworkSettings"]["Networks"]["bridge"]["MacAddress"]))
call("port", "box", 80, show=bool)
call("top", "box", ps_args="waux", show=lambda t: t["Titles"])
call("stats", "box", stream=False, show=lambda s: s["name"])
call("resize", "box", 24, 80)
call("update_container", "box", cpu_shares=512)
call("connect_container_to_network", "box", "net", aliases=["alias"])
call("disconnect_container_from_network", "box", "net")
run = call("exec_create", "box", "cat", stdin=True)
call("exec_start", run, socket=True, show=talk)
call("exec_inspect", run, show=lambda e: e["ProcessConfig"]["entrypoint"])
# docker-py loses output that arrives with the reply's head.
call("exec_start", api.exec_create("box", "sh -c 'sleep 1; echo out; echo err >&2'"), demux=True, show=tuple)
run = api.exec_create("box", "sleep 600", tty=True)
call("exec_start", run, detach=True)
call("exec_resize", run, 24, 80)
call("put_archive", "box", "/tmp", tar("file", b"text"), show=bool)
call("get_archive", "box", "/tmp/file", show=lambda r: (members(r[0]), r[1]["size"]))
call("diff", "box", show=lambda changes: sorted(c["Path"] for c in changes))
call("export", "box", show=lambda chunks: "tmp/file" in members(chunks))
call("commit", "box", "committed", "1", message="m", changes="ENV B=2", conf={"Cmd": ["true"]})
for method in ["pause", "unpause", "restart", "stop", "kill"]:
    call(method, "box")
call("wait", "box", show=lambda w: w["StatusCode"])
call("rename", "box", "box2")

name = registry + "/app"
call("build", fileobj=io.BytesIO(b"FROM committed:1\nARG A\nRUN echo $A >/a"), dockerfile="Dockerfile", tag=name, buildargs={"A": "1"}, labels={"a": "b"},
     rm=True, decode=True, extra_hosts={"h": "10.0.0.2"}, container_limits={"cpushares": 512}, cache_from=["absent"], show=failures)
call("tag", name, name, "2", force=True, show=bool)
call("images", name, show=lambda found: [sorted(i["RepoTags"]) for i in found])
call("inspect_image", name, show=lambda i: i["Config"]["Labels"])
call("history", name, show=bool)
call("push", name, "2", stream=True, decode=True, show=failures)
call("inspect_distribution", name + ":2", show=lambda d: d["Descriptor"]["mediaType"])
call("remove_image", name + ":2")
call("pull", name, "2", stream=True, decode=True, show=failures)
call("search", registry + "/app")
saved = b"".join(call("get_image", "committed:1"))
call("load_image", saved, show=failures)
with open("root.tar", "wb") as file:
    file.write(tar("file", b"text"))
call("import_image", "root.tar", "imported")
call("import_image_from_data", tar("file", b"text"), "imported", "data", changes=["USER a", "ENV A=1"])
call("import_image_from_file", "root.tar", "imported", "file")
call("import_image_from_stream", iter([tar("file", b"text")]), "imported", "stream")
call("import_image_from_url", "http://127.0.0.1:1/root.tar")
call("import_image_from_image", registry + "/absent", tag="1")
call("df", show=lambda usage: (len(usage["Containers"]), len(usage["Volumes"])))
call("events", since=start, until=int(time.time()) + 1, filters={"event": "rename"}, decode=True,
     show=lambda events: {e["Actor"]["Attributes"]["name"] for e in events})

call("remove_container", "box2", v=True)
call("remove_network", "net")
call("remove_volume", "vol")
for image in api.images():
    for tag in set(image["RepoTags"] or []) - {"busybox:latest", "<none>:<none>"}:
        api.remove_image(tag)
for kind in ["containers", "images", "networks", "volumes", "builds"]:
    call("prune_" + kind)

# The daemon is in no swarm and has no plugins, so these fail either way. The proxy must refuse them.
os.mkdir("plugin")
arguments = {"task_template": {"ContainerSpec": {"Image": "busybox"}}, "remote_addrs": ["127.0.0.1:1"], "version": 1, "data": b"x",
             "options": [], "privileges": [], "plugin_data_dir": "plugin", "name": registry + "/x", "remote": registry + "/x"}
covered = {"create_container_from_config", "create_container_config", "create_host_config", "create_networking_config",
           "create_endpoint_config", "create_swarm_spec", "reload_config", "get_adapter"}  # Used above, or they send nothing.
extras = {"init_swarm": {"listen_addr": "not an address"}, "join_swarm": {"listen_addr": "not an address"}, "service_logs": {"stdout": True}}
for method, function in sorted(inspect.getmembers(api, inspect.ismethod)):
    if method in called | covered or method.startswith("_") or not function.__module__.startswith("docker."):
        continue
    assert re.search("swarm|node|service|task|secret|plugin|unlock|config", method), f"{method} is not tested"
    required = [p.name for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    print("cluster ", end="")
    call(method, *[arguments.get(name, "x") for name in required], show=lambda r: list(r or []), **extras.get(method, {}))
