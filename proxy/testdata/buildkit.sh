# shellcheck shell=bash
# Builds with buildx and compose, and prints what must be the same directly and for a tenant.
# R is a registry, and WHO keeps the names of the two runs apart.
mkdir project && cd project || exit
exec 3>&1 >../log 2>&1
trap '[ $? = 0 ] || tail -n 60 ../log >&3; kill "$SSH_AGENT_PID"' EXIT
eval "$(ssh-agent -s)"
ssh-keygen -q -t ed25519 -N '' -C the-key -f ../key
ssh-add ../key
show() { docker run --rm "$@" >&3; }

mkdir -p tools
{ command -v ssh-add && ldd "$(command -v ssh-add)" | grep -o '/[^ ]*'; } | xargs cp -L --parents -t tools
echo context | tee café >file
echo ignoré | tee ignoré >.dockerignore
echo secret >../secret
cat >Dockerfile <<'END'
ARG BASE=busybox
FROM scratch AS accents
COPY café /copied
FROM $BASE AS first
ARG WORD
COPY . /context
COPY --from=accents / /context
RUN --mount=type=cache,target=/cache echo "$WORD" >/cache/f && cp /cache/f /out
RUN --mount=type=secret,id=s cat /run/secrets/s >>/out
COPY tools /
COPY --chown=nobody:nobody file /owned
WORKDIR /work
RUN --mount=type=ssh ssh-add -l | grep -o the-key >>/out
FROM first AS unused
RUN false
FROM busybox AS last
COPY --from=first /out /context/file /
COPY --from=first /context /context
ENV A=b
LABEL own=1
EXPOSE 80
HEALTHCHECK --interval=7s CMD true
CMD ["sh", "-c", "cat /out /file; ls -A /context; echo $A"]
END
docker build -t "stages-$WHO" --build-arg WORD=word --label given=1 --secret id=s,src=../secret --ssh default \
	--metadata-file ../metadata --iidfile ../id .
show "$(cat ../id)"
docker inspect -f '{{json .Config.Labels}} {{json .Config.Healthcheck}} {{json .Config.ExposedPorts}} {{json .Config.Env}}' "stages-$WHO" >&3

# A push, and a pull that needs the client's login.
echo hunter2 | docker login -u ann --password-stdin "$R"
printf 'FROM busybox\nRUN echo pushed >/pushed\n' | docker build --push -t "$R/app:$WHO" -
docker rmi "$R/app:$WHO"
printf 'FROM %s\n' "$R/app:$WHO" >Dockerfile
tar -cz Dockerfile | docker build -t "piped-$WHO" -
show "piped-$WHO" cat /pushed

printf 'FROM scratch\nCOPY file /\n' >Dockerfile
docker build -o type=tar,dest=- . | tar -t >&3

cat >Dockerfile <<'END'
FROM busybox AS lower
RUN echo lower >/out
FROM linked AS upper
RUN --mount=from=extra,target=/extra cat /extra/file >>/out
END
cat >compose.yaml <<END
name: $WHO
services:
  web: {build: {context: ., target: lower}, command: cat /out, network_mode: none}
  job: {build: {dockerfile_inline: "FROM busybox\nRUN --mount=type=secret,id=s cp /run/secrets/s /out", secrets: [s]}}
secrets: {s: {environment: WHO}}
END
docker compose build
show "$WHO-web" cat /out
show "$WHO-job" grep -c "$WHO" /out
rm compose.yaml

# Docker 20.10's own frontend has no named contexts.
echo 'named contexts' >&3
[[ ${NO_CONTEXTS-} ]] && exit
mkdir ../extra && echo upper >../extra/file
cat >docker-bake.hcl <<END
group "default" { targets = ["lower", "upper"] }
target "lower" { target = "lower" }
target "upper" {
  target = "upper"
  contexts = { linked = "target:lower", extra = "../extra" }
  tags = ["baked-$WHO"]
}
END
docker buildx bake --allow fs.read=..
show "baked-$WHO" cat /out
