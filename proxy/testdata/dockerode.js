// Uses dockerode as its README does, and prints each outcome.
const Docker = require("dockerode");
const fs = require("fs");
const { PassThrough } = require("stream");
const { text } = require("stream/consumers");

const docker = new Docker({ version: process.env.API_VERSION });
const say = (what, value) => console.log(`${what}: ${JSON.stringify(value)}`);
const finished = (progress) =>
  new Promise((resolve, reject) => docker.modem.followProgress(progress, (err, steps) => (err ? reject(err) : resolve(steps))));

async function main() {
  fs.writeFileSync("Dockerfile", "FROM busybox\nARG WORD\nRUN echo $WORD >/word\n");
  const options = { t: "scripted:built", buildargs: { WORD: "built" }, labels: { a: "b" }, version: "1" };
  const steps = await finished(await docker.buildImage({ context: ".", src: ["Dockerfile"] }, options));
  say("build errors", steps.filter((step) => step.error));
  await docker.getImage("scripted:built").tag({ repo: "scripted", tag: "again" });

  await docker.createVolume({ Name: "nodes", Labels: { a: "b" } });
  const network = await docker.createNetwork({ Name: "nodes", CheckDuplicate: true });
  const container = await docker.createContainer({
    name: "nodes", Image: "scripted:again", Cmd: ["sh", "-c", "cat /word; sleep 600"], Env: ["A=1", "B=a;b"], Tty: true,
    HostConfig: { Binds: ["nodes:/data"], Memory: 64 << 20 },
  });
  await network.connect({ Container: container.id, EndpointConfig: { Aliases: ["web"] } });
  await container.start();
  await container.update({ CpuShares: 512 });
  await container.resize({ h: 30, w: 90 });
  await container.rename({ name: "renamed" });
  const { Name, Config, HostConfig } = await container.inspect({ size: true });
  say("inspect", [Name, Config.Env.slice(0, 2), HostConfig.Memory, HostConfig.CpuShares]);
  say("list", (await docker.listContainers({ all: true, filters: { name: ["renamed"] } })).map((c) => c.Names));

  const exec = await container.exec({ Cmd: ["sh", "-c", "read line; echo $line $C"], Env: ["C=3"], AttachStdin: true, AttachStdout: true });
  const [stream, output] = [await exec.start({ hijack: true, stdin: true }), new PassThrough()];
  docker.modem.demuxStream(stream, output, output);
  stream.on("end", () => output.end()).write("typed\n");
  say("exec", await text(output));
  say("logs", String(await container.logs({ stdout: true, stderr: true, tail: 5 })));
  await container.stop({ t: 0 });
  await container.putArchive(await container.getArchive({ path: "/word" }), { path: "/data" });
  await container.commit({ repo: "scripted", tag: "committed" });

  const printed = new PassThrough();
  const [result] = await docker.run("scripted:committed", ["cat", "/data/word"], printed, { name: "ran", HostConfig: { VolumesFrom: ["renamed"] } });
  say("run", [result.StatusCode, await text(printed)]);

  for (const name of ["ran", "renamed"]) await docker.getContainer(name).remove({ force: true, v: true });
  await network.remove();
  await docker.getVolume("nodes").remove({ force: true });
  for (const tag of ["committed", "again", "built"]) await docker.getImage(`scripted:${tag}`).remove({ force: true });
  say("prune", (await docker.pruneContainers({ filters: { label: ["a=b"] } })).SpaceReclaimed);
}

main().catch((err) => {
  console.error(err);
  process.exit(1);
});
