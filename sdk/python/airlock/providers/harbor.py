"""An environment for Harbor, which `--env airlock.providers.harbor:AirlockEnvironment` chooses."""

import json
import math
import subprocess
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.definition import require_agent_environment_definition, should_use_prebuilt_docker_image
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy
from pydantic import Field

from .. import AsyncClient, AsyncSandbox, types
from ._compose import FOLDER, ComposeProject, with_tunnels
from ._machine import Container, Machine
from ._templates import NEVER_IDLE, WAIT_FOR_ROOM_SECONDS, build_once, name_for

_MAIN = "main"
_COMPOSE_FILE = "docker-compose.yaml"
# Older Compose files mount these folders by variables such as HOST_AGENT_LOGS_PATH and ENV_AGENT_LOGS_PATH.
_LOG_FOLDERS = {"AGENT_LOGS": "/logs/agent", "VERIFIER_LOGS": "/logs/verifier", "ARTIFACTS": "/logs/artifacts"}


class AirlockOptions(EnvironmentOptions):
    allow: list[str] = Field(default=[], description="Rules for a task that does not state its network_mode.")
    build_allow: list[str] = Field(default=["*"], description="Rules for builds and pulls, before the agent starts.")


class AirlockEnvironment(BaseEnvironment):
    options_model = AirlockOptions
    options: AirlockOptions

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._client = AsyncClient()
        self._services: dict[str, Machine] = {}
        # To Harbor, a task that says nothing has the whole internet.
        is_stated = "network_mode" in self.task_env_config.model_fields_set
        self._unstated_policy = None if is_stated else self.network_policy

    @staticmethod
    def type() -> str:
        return "airlock"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
            dynamic_network_policy=True,
            docker_compose=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True)

    @property
    def _uses_compose(self) -> bool:
        return bool((self.environment_dir / _COMPOSE_FILE).exists() or self.extra_docker_compose_paths)

    def _validate_definition(self) -> None:
        require_agent_environment_definition(
            self.environment_dir,
            docker_image=self.task_env_config.docker_image,
            extra_docker_compose_paths=self.extra_docker_compose_paths,
        )

    def _rules_for(self, policy: NetworkPolicy) -> list[str]:
        if policy.network_mode == NetworkMode.PUBLIC:
            return self.options.allow if policy == self._unstated_policy else ["*"]
        return list(policy.allowed_hosts)

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        rules = self._rules_for(network_policy)
        allow = with_tunnels(rules) if self._uses_compose else rules
        await self._client.set_policy(self._machine().sandbox.id, allow=allow)

    def _compose_project(self, image: str | None, size: types.CreateOptions) -> ComposeProject:
        main: dict[str, Any] = {"command": ["sh", "-c", "sleep infinity"]}
        if image or (self.environment_dir / "Dockerfile").exists():
            main |= {"image": image} if image else {"build": {"context": FOLDER}}
        own = [
            path for path in (self.environment_dir / _COMPOSE_FILE, *self.extra_docker_compose_paths) if path.exists()
        ]
        files = [json.dumps({"services": {_MAIN: main}}), *(path.read_text(encoding="utf-8-sig") for path in own)]
        variables = {
            **self._startup_env(),
            **{f"{side}_{name}_PATH": path for name, path in _LOG_FOLDERS.items() for side in ("HOST", "ENV")},
            "CONTEXT_DIR": FOLDER,
            "MAIN_IMAGE_NAME": _MAIN,
            "PREBUILT_IMAGE_NAME": image or "",
            "CPUS": str(size["cpus"] or 1),
            "MEMORY": f"{size['memory_mib'] or 1024}M",
        }
        override = json.dumps({"services": {_MAIN: {"environment": list(self._startup_env())}}})
        allow = self.options.build_allow
        return ComposeProject(self.environment_dir, files, allow, size, variables, runtime_override=override)

    async def start(self, force_build: bool) -> None:
        config = self.task_env_config
        is_prebuilt = should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=config.docker_image, force_build=force_build
        )
        image = config.docker_image if is_prebuilt else None
        cpus = self._effective_cpus
        options: types.CreateOptions = {
            "cpus": math.ceil(cpus) if cpus else None,
            "memory_mib": self._effective_memory_mb,
            "disk_mib": self._effective_storage_mb,
        }
        allow, labels = self._rules_for(self.network_policy), {"harbor.session": self.session_id}
        if self._uses_compose:
            self._services = await self._compose_project(image, options).start(self._client, allow, labels, _MAIN)
        else:
            options |= {"image": image, "allow": allow, "labels": labels, "lifetime": NEVER_IDLE}
            if not image:
                name, dockerfile = name_for("harbor", self.environment_id), self.environment_dir / "Dockerfile"
                options["template"] = await build_once(
                    self._client, name, dockerfile, self.options.build_allow, no_cache=force_build
                )
            sandbox = await AsyncSandbox.create(client=self._client, wait=WAIT_FOR_ROOM_SECONDS, **options)
            self._services[_MAIN] = Machine(sandbox)
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        async with self._client:
            for sandbox in {machine.sandbox for machine in self._services.values()}:
                if delete:
                    await sandbox.remove()
                else:
                    await sandbox.keep()
                    await sandbox.suspend()
        self._services = {}

    def _machine(self, service: str | None = None) -> Machine:
        if (name := service or _MAIN) not in self._services:
            raise RuntimeError(f"the environment has no running service {name!r}")
        return self._services[name]

    async def _exec(
        self,
        machine: Machine,
        args: list[str],
        cwd: str | None,
        env: dict[str, str] | None,
        timeout: int | None,
        user: str | int | None,
    ) -> ExecResult:
        try:
            account = None if user is None else str(user)
            result = await machine.run(args, cwd=cwd, env=env, user=account, timeout=timeout or None)
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"Command timed out after {timeout} seconds") from None
        return ExecResult(stdout=result.stdout, stderr=result.stderr, return_code=result.returncode)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        cwd, env = cwd or self.task_env_config.workdir, self._startup_env() | (self._merge_env(env) or {})
        return await self._exec(
            self._machine(), ["bash", "-c", command], cwd, env, timeout_sec, self._resolve_user(user)
        )

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._machine().upload(Path(source_path), target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._machine().upload(Path(source_dir), target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self._machine().download(source_path, Path(target_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self._machine().download(source_dir, Path(target_dir))

    async def service_exec(
        self,
        command: str,
        *,
        service: str | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        if self.is_main_service(service):
            return await self.exec(command, cwd, env, timeout_sec, user)
        return await self._exec(self._machine(service), ["sh", "-c", command], cwd, env, timeout_sec, user)

    async def service_download_file(
        self, source_path: str, target_path: Path | str, *, service: str | None = None
    ) -> None:
        await self._machine(service).download(source_path, Path(target_path))

    async def service_download_dir(
        self, source_dir: str, target_dir: Path | str, *, service: str | None = None
    ) -> None:
        await self._machine(service).download(source_dir, Path(target_dir))

    async def stop_service(self, service: str) -> None:
        container = self._machine(service)
        if not isinstance(container, Container):
            raise RuntimeError("only a task that has a Compose file has services to stop")
        await container.sandbox.run(["docker", "stop", container.id], check=True)
