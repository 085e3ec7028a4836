// A session of Testcontainers for Node, which leaves the cleaning up to its reaper.
const fs = require("fs");
const { GenericContainer, Network, Wait } = require("testcontainers");

async function main() {
  const network = await new Network().start();
  fs.writeFileSync("Dockerfile", "FROM busybox\nRUN mkdir /www\nCMD httpd -f -h /www\n");
  const web = await (await GenericContainer.fromDockerfile(".").build())
    .withExposedPorts(80)
    .withCopyContentToContainer([{ content: "page", target: "/www/index.html" }])
    .withNetwork(network)
    .withNetworkAliases("web")
    .start();
  const fromHost = await (await fetch(`http://${web.getHost()}:${web.getMappedPort(80)}`)).text();
  const client = await new GenericContainer("busybox")
    .withCommand(["sh", "-c", "echo ready; sleep 600"])
    .withWaitStrategy(Wait.forLogMessage("ready"))
    .withNetwork(network)
    .start();
  console.log(fromHost, (await client.exec(["wget", "-qO-", "web"])).output);
}

main().then(
  () => process.exit(0),
  (err) => {
    console.error(err);
    process.exit(1);
  },
);
