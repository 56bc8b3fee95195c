# Read by packaging/build, from the root of the checkout.
name: edged
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The edged project
homepage: https://github.com/edged/edged
description: |
  Sealed, audited image delivery between gateways
  Files arrive byte for byte, coded as images so that they cost fewer bytes,
  and readable only by the peer that they were sent to.
umask: 0o022
contents:
  - src: ${BIN}/edge*
    dst: /usr/bin/
    expand: true
  - src: ${BIN}/NOTICES
    dst: /usr/share/doc/edged/NOTICES
    expand: true
  - src: packaging/edged.toml
    dst: /etc/edged/edged.toml
    type: config|noreplace
  - src: packaging/edged.service
    dst: /usr/lib/systemd/system/edged.service
  - src: packaging/edged.service
    dst: /usr/lib/systemd/system/edged-once.service
  - src: packaging/edged-once.conf
    dst: /usr/lib/systemd/system/edged-once.service.d/once.conf
  - src: packaging/edged-once.generator
    dst: /usr/lib/systemd/system-generators/edged-once
  - dst: /etc/systemd/system/edged.service.d
    type: dir
  - src: packaging/edged-consume@.service
    dst: /usr/lib/systemd/system/edged-consume@.service
  - src: packaging/consumers/*
    dst: /usr/share/edged/consumers/
  - src: packaging/storescp.cfg
    dst: /usr/share/edged/storescp.cfg
  - src: packaging/edged.rules.yml
    dst: /usr/share/edged/edged.rules.yml
  # protoc -I /usr/share/edged/proto edged/admin/v1/admin.proto
  - src: dist/share/proto
    dst: /usr/share/edged/proto
    type: tree
  - src: dist/share/man/*.1.gz
    dst: /usr/share/man/man1/
  - src: dist/share/edgectl.bash
    dst: /usr/share/bash-completion/completions/edgectl
  - src: dist/share/edgectl.fish
    dst: /usr/share/fish/vendor_completions.d/edgectl.fish
  - src: dist/share/edgectl.zsh
    dst: /usr/share/zsh/vendor-completions/_edgectl
    packager: deb
  - src: dist/share/edgectl.zsh
    dst: /usr/share/zsh/site-functions/_edgectl
    packager: rpm
  - src: "*.md"
    dst: /usr/share/doc/edged/
  - src: docs
    dst: /usr/share/doc/edged/docs
    type: tree
scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove
overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [/usr/sbin/useradd]
