"""Runs SPIR-V kernels through pyopencl."""

from collections.abc import Sequence
from typing import Any

import pyopencl

from lanefit.verifier.devices.server import Arguments, Position

cl: Any = pyopencl  # its own annotations are incomplete


class Driver:
    def __init__(self) -> None:
        devices = (device for each in cl.get_platforms() for device in each.get_devices())
        device = next((each for each in devices if "cl_khr_il_program" in each.extensions), None)
        if device is None:
            raise LookupError("no device takes SPIR-V")
        self.name = f"{device.name} ({device.platform.name})"
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)

    def run(
        self, code: bytes, entry: str, runs: Sequence[Arguments], position: Position
    ) -> list[list[bytes]]:
        try:
            kernel = cl.Kernel(cl.Program(self._context, code).build(cache_dir=False), entry)
        except cl.RuntimeError as error:
            log = str(error).partition(">:")[2] or str(error)
            raise LookupError(f"it cannot build the kernel: {log}") from None
        return [self._launch(kernel, arguments, position) for arguments in runs]

    def _launch(self, kernel: Any, arguments: Arguments, position: Position) -> list[bytes]:
        buffers: dict[tuple[int, int], Any] = {}
        for number, (kind, data, place) in enumerate(arguments):
            if kind == "buffer":
                if place not in buffers:
                    buffers[place] = cl.Buffer(
                        self._context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data
                    )
                kernel.set_arg(number, buffers[place])
            else:
                kernel.set_arg(number, cl.LocalMemory(len(data)) if kind == "local" else data)
        cl.enqueue_nd_range_kernel(self._queue, kernel, (1, 1, 1), (1, 1, 1), position)
        results = [bytearray(data) for _, data, _ in arguments]
        for (kind, _, place), result in zip(arguments, results, strict=True):
            if kind == "buffer":
                cl.enqueue_copy(self._queue, result, buffers[place])
        self._queue.finish()
        return list(map(bytes, results))
