# `goreleaser release` on a tag publishes the archives. The Makefile builds the images.
version: 2
project_name: splice

builds:
  - &program
    id: splice
    main: ./cmd/splice
    binary: splice
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    # Go stamps the tag as the version, as it does for `go install`.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - {<<: *program, id: splice-controller, main: ./cmd/splice-controller, binary: splice-controller}
  - {<<: *program, id: splice-provider-aws, main: ./cmd/splice-provider-aws, binary: splice-provider-aws}
  - {<<: *program, id: splice-helm, main: ./cmd/splice-helm, binary: splice-helm}
  - {<<: *program, id: splice-ansible, main: ./cmd/splice-ansible, binary: splice-ansible}

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files: [LICENSE, README.md, docs, examples, schemas]

checksum:
  name_template: checksums.txt

release:
  draft: true
  prerelease: auto
