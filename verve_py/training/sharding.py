"""Maps a pure function over a batch of agents, sharded across devices with `jax.shard_map`."""

import contextlib
import functools
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from verve_py.runtime import forking
from verve_py.runtime.array_runner import get_accelerator
from verve_py.xla import aot, cached_jit, cpu

_PARTITION_SPEC = PartitionSpec("members")  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class DeviceSharding:
    """`batch_size` slots on each device of `mesh`. Every array has one row per slot."""

    mesh: Mesh
    batch_size: int

    @classmethod
    def from_devices(
        cls, member_count: int, devices: Sequence[Any], batch_size: int | None = None
    ) -> Self:
        """Return a sharding for `member_count` agents. It may have fewer slots than that."""
        forking.register_fork_handler()
        devices = list(devices)
        if not devices:
            raise ValueError("devices is empty. Omit it to use the default devices.")
        # With several processes no device is dropped, because every process must participate.
        if len({device.process_index for device in devices}) == 1:
            devices = devices[:member_count]
        members_per_device = -(-member_count // len(devices))
        if batch_size is None:
            # vmap turns each branch into a select over whole tables, which is slow on a CPU.
            batch_size = 1 if devices[0].platform == "cpu" else members_per_device
        sharding = cls(Mesh(np.array(devices), ("members",)), min(batch_size, members_per_device))
        if sharding.mesh.is_multi_process:
            # The first collective has a 30 s timeout, so run it before compile times diverge.
            sharding.gather(sharding.scatter(np.zeros(sharding.slot_count, np.int32)))
        return sharding

    @property
    def slot_count(self) -> int:
        """The number of agents that run at once on all devices."""
        return int(self.mesh.size) * self.batch_size

    @property
    def allows_one_kernel(self) -> bool:
        is_cpu = self.mesh.devices[0].platform == "cpu"
        return self.batch_size == 1 and is_cpu and cpu.supports_one_kernel()

    def scatter(self, tree: Any) -> Any:
        """Shard the rows of host arrays across the devices. All processes pass the same `tree`."""
        sharding = NamedSharding(self.mesh, _PARTITION_SPEC)
        return jax.tree.map(
            lambda rows: jax.make_array_from_callback(rows.shape, sharding, rows.__getitem__), tree
        )

    def gather(self, tree: Any) -> Any:
        """Return host copies of all rows, in every process."""
        if self.mesh.is_multi_process:
            tree = multihost_utils.process_allgather(tree, tiled=True)
        return jax.tree.map(np.array, jax.device_get(tree))

    def map_slots(
        self,
        function: Callable[..., Any],
        *static_arguments: Hashable,
        donate_argnums: tuple[int, ...] = (),
        one_kernel: bool = False,
    ) -> Callable[..., Any]:
        """Return `function(*static_arguments, ...)`, jitted and mapped over the slot axis."""
        return _jit_sharded(self, function, static_arguments, donate_argnums, one_kernel)


def get_default_devices(*, use_accelerators: bool = False) -> Sequence[Any]:
    """Return a device per CPU core, or `jax.devices()` if distributed or using accelerators."""
    if jax.distributed.is_initialized() or (use_accelerators and get_accelerator() is not None):
        return jax.devices()
    return get_cpu_devices()


@functools.cache
def get_cpu_devices() -> Sequence[Any]:
    """Return a private device per core, because JAX's device count is a process-wide setting."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cpu.create_devices(count, asynchronous=True)


@contextlib.contextmanager
def override_tracing_config() -> Iterator[None]:
    """Disable the user's strict JAX flags, but keep `jax_enable_x64`, which their task may need."""
    with aot.override_jax_config(x64=jax.enable_x64.value):
        yield


@functools.lru_cache(maxsize=128)
def _jit_sharded(
    sharding: DeviceSharding,
    function: Callable[..., Any],
    static_arguments: tuple[Hashable, ...],
    donate_argnums: tuple[int, ...],
    one_kernel: bool,
) -> Callable[..., Any]:
    @override_tracing_config()
    def run_shard(*arguments: Any) -> Any:
        if sharding.batch_size > 1:
            results = jax.vmap(functools.partial(function, *static_arguments))(*arguments)
        else:
            results = function(*static_arguments, *jax.tree.map(lambda rows: rows[0], arguments))
            results = jax.tree.map(lambda row: jnp.asarray(row)[None], results)
        # Remove weak types, which would cause a recompilation when a result is passed back in.
        return jax.tree.map(lambda rows: jnp.asarray(rows, rows.dtype), results)

    spec = _PARTITION_SPEC
    options = cpu.ONE_KERNEL_OPTIONS if one_kernel else None
    jitted = jax.jit(
        jax.shard_map(
            run_shard, mesh=sharding.mesh, in_specs=spec, out_specs=spec, check_vma=False
        ),
        out_shardings=NamedSharding(sharding.mesh, spec),
        donate_argnums=donate_argnums,
        compiler_options=options,
        keep_unused=True,
    )
    devices = list(sharding.mesh.devices)
    if sharding.mesh.is_multi_process or devices[0].platform != "cpu":
        return jitted
    return cached_jit.add_disk_cache(jitted, devices, options)
