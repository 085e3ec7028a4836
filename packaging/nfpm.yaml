name: bulkhead
version: ${VERSION}
version_schema: none
arch: ${GOARCH}
section: admin
maintainer: The Bulkhead project
description: |-
  Docker for agents, against a fork of production
  Bulkhead runs each application in an encrypted image with a Docker daemon
  of its own, forks it in an instant, and judges every Docker call by policy.

contents:
  - {src: dist/stage/bin/bulkhead, dst: /usr/bin/bulkhead}
  - {dst: /usr/libexec/bulkhead, type: dir, file_info: {mode: 0755}}
  - {src: dist/stage/libexec/bulkhead/*, dst: /usr/libexec/bulkhead/}
  - {src: dist/stage/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: dist/stage/share, dst: /usr/share}

scripts:
  postinstall: packaging/scripts/after-install.sh
  preremove: packaging/scripts/before-remove.sh
  postremove: packaging/scripts/after-remove.sh

overrides:
  deb:
    depends:
      - docker.io | docker-ce
      - docker-cli | docker-ce-cli | docker.io
      - docker-compose-plugin | docker-compose-v2 | docker-compose
      - btrfs-progs
      - cryptsetup-bin
      - e2fsprogs
      - iptables
      - libc6
      - libseccomp2
      - nftables
      - passwd
    recommends: [docker-buildx-plugin | docker-buildx, git, restic, tpm2-tools]
  rpm:
    depends:
      - (moby-engine or docker-ce)
      - (docker-compose or docker-compose-plugin)
      - cryptsetup
      - e2fsprogs
      - iptables
      - libseccomp
      - nftables
      - shadow-utils
    recommends: [btrfs-progs, git-core, restic, tpm2-tss]

deb:
  compression: zstd
rpm:
  compression: zstd
