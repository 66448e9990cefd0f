ARG RUST_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=docker.io/library/debian:bookworm-slim

# The dependencies take most of the time, so they get a layer that only the manifests invalidate.
FROM ${RUST_IMAGE} AS dependencies
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY testkit/Cargo.toml testkit/
RUN mkdir src testkit/src \
    && touch src/lib.rs testkit/src/lib.rs \
    && echo 'fn main() {}' >src/main.rs \
    && cargo build --release --locked --package stackgate

FROM dependencies AS build
COPY build.rs ./
COPY migrations migrations
COPY templates templates
COPY src src
# COPY keeps the files' times, and Cargo would take older ones for the stubs that it has built.
RUN touch src/lib.rs src/main.rs \
    && cargo build --release --locked --package stackgate \
    && strip target/release/stackgate

FROM ${RUNTIME_IMAGE}
# Debian keeps only the newest version of a package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 stackgate \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home stackgate \
    && install --directory --owner 10001 --group 10001 --mode 0700 /data
COPY --from=build /build/target/release/stackgate /usr/local/bin/stackgate
USER 10001:10001
# The database is made in the working folder.
WORKDIR /data
VOLUME /data
ENV STACKGATE_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["stackgate", "probe"]
# tini passes SIGTERM on, and reaps what a killed `git fetch` leaves.
ENTRYPOINT ["tini", "--", "stackgate"]
CMD ["serve"]
