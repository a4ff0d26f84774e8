# For those who have a container engine. The project's tests have none, so this file is untested: they use build-image.
#
#   docker build --file deploy/Dockerfile --tag kubeveil:dev .
#   docker build --file deploy/Dockerfile --target syncer --build-arg KUBERNETES=1.34 --tag kubeveil-syncer:dev-k8s1.34 .

FROM docker.io/library/rust:1-bookworm AS source
WORKDIR /source
COPY . .

FROM source AS build-gateway
RUN cargo build --release --locked --package kubeveil --bin kubeveil && strip -o /kubeveil target/release/kubeveil

FROM source AS build-syncer
RUN cargo build --release --locked --package kubeveil-syncer --bin kubeveil-syncer \
    && mkdir /programs && strip -o /programs/kubeveil-syncer target/release/kubeveil-syncer
ARG KUBERNETES=1.34
RUN /programs/kubeveil-syncer fetch --kubernetes-version "$KUBERNETES" >/paths && xargs cp -t /programs </paths

FROM gcr.io/distroless/cc-debian12:nonroot AS syncer
COPY --from=build-syncer /programs/ /usr/bin/
EXPOSE 8443
ENTRYPOINT ["/usr/bin/kubeveil-syncer"]

FROM gcr.io/distroless/cc-debian12:nonroot AS gateway
COPY --from=build-gateway /kubeveil /usr/bin/
EXPOSE 8443
ENTRYPOINT ["/usr/bin/kubeveil"]
CMD ["serve"]
