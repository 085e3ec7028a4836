// Build compares a tenant's BuildKit builds through the proxy with the same builds on the daemon's own socket.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"bulkhead/bench/internal/measure"
	"bulkhead/internal/testhost"
)

var (
	rounds    = flag.Int("rounds", 7, "how many times each contender runs")
	megabytes = flag.Int("megabytes", 1024, "the size of the large context")
)

// setUp prints the proxy's process.
const setUp = `
cd "$1"
mkdir small large
for i in $(seq 200); do echo "$i" >"small/$i"; done
cat >small/Dockerfile <<'END'
FROM busybox AS first
ARG ROUND
COPY . /src
RUN --mount=type=cache,target=/cache cat /src/* >/cache/all && echo "$ROUND" | cat - /cache/all >/out
RUN gzip /out
FROM busybox
COPY --from=first /out.gz /
RUN gunzip /out.gz
END
head -c "$3"M /dev/urandom >large/data
printf 'FROM busybox\nRUN --mount=target=/src test -s /src/data\n' >large/Dockerfile
bulkhead proxy --upstream "unix://$2" --listen "unix://$1/proxy.sock" --tenant bench &>proxy.log &
for i in $(seq 600); do [ -S proxy.sock ] && break; sleep 0.1; done
echo $!
`

func main() { measure.Main(run) }

func run(dir string) error {
	if err := os.Setenv("TMPDIR", dir); err != nil { // The daemon keeps its data there.
		return err
	}
	fixtures := measure.Fixtures(dir)
	direct, proxied := testhost.Dockerd(fixtures), filepath.Join(dir, "proxy.sock")
	buildx := testhost.Tool(fixtures, "docker-buildx")
	pid, err := measure.Shell(setUp, dir, direct, strconv.Itoa(*megabytes))
	if err != nil {
		return err
	}
	// Each side gets its own tag, and for a cold build an argument that the other has not cached.
	builder := func(socket, script string) measure.Contender {
		return measure.Timed(func(round int) error {
			side := filepath.Base(socket)
			_, err := measure.Shell(`cd "$1"; export DOCKER_HOST=unix://$2; buildx=$3 tag=$4 round=$4-$5; `+script, dir, socket, buildx, side, strconv.Itoa(round))
			return err
		})
	}
	measure.Table("Directly")
	for _, w := range []struct{ title, script string }{
		{"a cold build of two stages", `$buildx build -q -t $tag --no-cache --build-arg ROUND=$round small`},
		{"the same, cached", `$buildx build -q -t $tag small`},
		// A file with a new time is sent again.
		{fmt.Sprintf("a build with a context of %d MiB", *megabytes), `touch large/data; $buildx build -q -t $tag large`},
	} {
		contenders := []measure.Contender{builder(proxied, w.script), builder(direct, w.script)}
		if _, err := measure.Medians(1, contenders...); err != nil { // This fills the caches.
			return err
		}
		took, err := measure.Medians(*rounds, contenders...)
		if err != nil {
			return err
		}
		measure.Row(w.title, "ms", took[0], took[1], measure.Target{AtMost: 1.1})
	}
	peak, err := measure.Shell(`awk '$1 == "VmHWM:" { printf "%.0f", $2 / 1024 }' "/proc/$1/status"`, pid)
	fmt.Printf("\nThe proxy's memory peaked at %s MiB; the target is under 100. The Dockerfile's compiler is a process of its own.\n", peak)
	return err
}
