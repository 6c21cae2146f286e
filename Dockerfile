FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package postrider

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 postrider \
    && install -d -o postrider -m 700 /data
COPY --from=build /source/target/release/postrider /usr/local/bin/
COPY LICENSE-APACHE LICENSE-MIT LICENSE-OFL NOTICE.md /usr/share/doc/postrider/
USER postrider
ENV POSTRIDER_DATA_DIR=/data POSTRIDER_LISTEN=0.0.0.0:8725
VOLUME /data
EXPOSE 8725
ENTRYPOINT ["postrider"]
CMD ["serve"]
