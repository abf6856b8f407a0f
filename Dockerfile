# docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION="$(make -s version)" -t REPOSITORY:TAG .

# The vendors' libraries need glibc, and libdcmi runs a shell. The CDI hooks, which run on the host, are linked statically.
ARG BASE_IMAGE=debian:bookworm-slim
ARG GO_IMAGE=golang:1.26-bookworm

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
ARG TARGETARCH
# go-nvml needs cgo, so another architecture needs a cross compiler.
RUN gcc="$(echo "$TARGETARCH" | sed 's/amd64/x86_64/; s/arm64/aarch64/')-linux-gnu-gcc"; \
    command -v "$gcc" || { apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; }
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN make "dist/linux-$TARGETARCH" VERSION="$VERSION"

FROM $BASE_IMAGE
ARG TARGETARCH
COPY --from=build /src/dist/linux-$TARGETARCH/kerf /src/dist/linux-$TARGETARCH/kerf-controller /src/dist/linux-$TARGETARCH/*-cdi-hook /usr/local/bin/
COPY LICENSE /usr/share/doc/kerf/
ENTRYPOINT ["kerf"]
CMD ["run"]
