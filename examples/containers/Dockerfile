FROM base AS podman
RUN apt-get update && apt-get install --yes --no-install-recommends podman crun netavark nftables
# There is no systemd to manage cgroups or to keep a log.
COPY <<EOF /etc/containers/containers.conf
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
EOF

FROM base AS docker
RUN apt-get update && apt-get install --yes --no-install-recommends docker.io docker-cli iptables
CMD ["dockerd"]
