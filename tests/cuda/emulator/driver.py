"""The driver functions, as NVIDIA's reference describes them, for two GPUs."""

import ctypes
import json
import mmap
import os
import re
import subprocess
import threading
import traceback
from base64 import b64decode
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from . import ptx

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, INVALID_HANDLE = 1, 2, 201, 400
NOT_READY, LAUNCH_FAILED, CAPTURE_IMPLICIT = 600, 719, 906
LEGACY = 1
_CONTEXTS = (0xC0, 0xC1)
_ATTRIBUTES = {1: 1024, 10: 32, 16: 132, 41: 1, 75: 9, 76: 0}
_WORDS = [ctypes.c_uint64] * 11


def _put(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


def _int(word):
    """An argument that is an `int` in C, whose register's upper half may hold anything."""
    return word & 0xFFFFFFFF


@dataclass
class Allocation:
    memory: mmap.mmap
    size: int
    gpu: int | None
    """None for pinned host memory."""


@dataclass
class Stream:
    queue: deque = field(default_factory=deque)
    done: int = 0
    capturing: bool = False

    def mark(self):
        return self, self.done + len(self.queue)

    def run_until(self, position):
        while self.done < position:
            self.queue.popleft()()
            self.done += 1


class Driver:
    def __init__(self):
        self.calls = Counter()
        self.uploads, self.launches, self.faults = [], [], []
        self.choose_blocks = np.arange
        """Given a grid's size, the blocks that are run."""
        self.failures = {}
        """The status that each named function gives instead of working."""
        self.allocations = {}
        self._streams = defaultdict(Stream)
        self._objects = {}
        self._handles = count(0x1000, 16)
        self._thread = threading.local()
        self._callbacks = {}

    def install(self, folder):
        """Become this process's libcuda.so.1."""
        path, source = folder / "libcuda.so.1", Path(__file__).with_name("libcuda.c")
        command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o", path]
        subprocess.run(command, check=True)
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        self._resolver = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(self._resolve)
        ctypes.c_void_p.in_dll(library, "resolve").value = self._address(self._resolver)

    @staticmethod
    def _address(callback):
        return ctypes.cast(callback, ctypes.c_void_p).value

    def _resolve(self, name):
        """Every name exists, since cuda.core insists on that. Calling a missing one is a fault."""
        name = name.decode()
        if name not in self._callbacks:
            prototype = ctypes.CFUNCTYPE(ctypes.c_int, *_WORDS)
            self._callbacks[name] = prototype(partial(self._call, name))
        return self._address(self._callbacks[name])

    def _call(self, name, *words):
        self.calls[name] += 1
        try:
            function = getattr(self, name)
            return (
                self.failures.get(name)
                or function(*words[: function.__code__.co_argcount - 1])
                or 0
            )
        except Exception:
            self.faults.append(traceback.format_exc())
            return LAUNCH_FAILED

    def _new(self, address, value):
        self._objects[handle := next(self._handles)] = value
        _put(address, handle)

    @property
    def contexts(self):
        return self._thread.__dict__.setdefault("contexts", [])

    @property
    def gpu(self):
        assert self.contexts, "no context is current"
        return _CONTEXTS.index(self.contexts[-1])

    def stream(self, handle):
        if handle in (0, LEGACY):
            return self._streams[self.gpu, LEGACY]
        return next(stream for (_, known), stream in self._streams.items() if known == handle)

    # Devices and contexts

    def cuInit(self):
        pass

    def cuDriverGetVersion(self, version):
        _put(version, 13000, ctypes.c_int)

    def cuDeviceGetCount(self, number):
        _put(number, len(_CONTEXTS), ctypes.c_int)

    def cuDeviceGet(self, device, ordinal):
        _put(device, _int(ordinal), ctypes.c_int)

    def cuDeviceGetName(self, name):
        ctypes.memmove(name, b"Emulated\0", 9)

    def cuDeviceGetUuid(self, uuid, device):
        ctypes.memset(uuid, _int(device), 16)

    def cuDeviceGetAttribute(self, value, attribute):
        _put(value, _ATTRIBUTES.get(_int(attribute), 0), ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, context, device):
        _put(context, _CONTEXTS[_int(device)])

    def cuDevicePrimaryCtxRelease(self):
        pass

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self, context):
        _put(context, self.contexts.pop())

    def cuCtxSetCurrent(self, context):
        self.contexts[-1:] = [context] if context else []

    def cuCtxGetCurrent(self, context):
        _put(context, self.contexts[-1] if self.contexts else 0)

    def cuCtxGetDevice(self, device):
        if not self.contexts:
            return INVALID_CONTEXT
        _put(device, self.gpu, ctypes.c_int)

    def cuCtxSynchronize(self):
        for (gpu, _), stream in list(self._streams.items()):
            if gpu == self.gpu:
                stream.run_until(stream.mark()[1])

    # Memory

    def _allocate(self, address, size, gpu):
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        ctypes.memset(start, 0xA5, min(size, 1 << 20))
        self.allocations[start] = Allocation(memory, size, gpu)
        _put(address, start)

    def _holding(self, address, size=1):
        found = (a for at, a in self.allocations.items() if at <= address <= at + a.size - size)
        return self.allocations.get(address) or next(found, None)

    def cuMemGetInfo(self, free, total):
        _put(free, 1 << 30)
        _put(total, 1 << 30)

    def cuMemAlloc(self, address, size):
        return self._allocate(address, size, self.gpu) if size else INVALID_VALUE

    def cuMemHostAlloc(self, address, size):
        self._allocate(address, size, None)

    def cuMemFree(self, address):
        self.cuCtxSynchronize()
        del self.allocations[address]

    def cuPointerGetAttribute(self, value, attribute, address):
        if (allocation := self._holding(address)) is None:
            return INVALID_VALUE
        assert _int(attribute) == 9, "only the device ordinal is known"
        _put(value, allocation.gpu, ctypes.c_int)

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        assert self._holding(target, size).gpu == self.gpu
        assert self._holding(source, size).gpu is None, "the source is not pinned"
        self.uploads.append(size)
        self.stream(stream).queue.append(partial(ctypes.memmove, target, source, size))

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        assert self._holding(source, size).gpu == self.gpu
        self.stream(stream).queue.append(partial(ctypes.memmove, target, source, size))

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.stream(stream).queue.append(partial(ctypes.memmove, target, source, size))

    def cuMemcpyHtoD(self, target, source, size):
        self.cuStreamSynchronize(LEGACY)
        ctypes.memmove(target, source, size)

    cuMemcpyDtoH = cuMemcpyHtoD

    # Streams and events. No stream waits for another unless it is told to.

    def cuStreamCreate(self, stream):
        self._streams[self.gpu, (handle := next(self._handles))] = Stream()
        _put(stream, handle)

    def cuStreamSynchronize(self, stream):
        self.stream(stream).run_until(self.stream(stream).mark()[1])

    def cuStreamBeginCapture(self, stream):
        self.stream(stream).capturing = True

    def cuStreamEndCapture(self, stream):
        self.stream(stream).capturing = False

    def cuStreamIsCapturing(self, stream, status):
        _put(status, self.stream(stream).capturing, ctypes.c_int)

    def cuEventCreate(self, event):
        self._new(event, (Stream(), 0))

    def cuEventRecord(self, event, stream):
        self._objects[event] = self.stream(stream).mark()

    def cuEventQuery(self, event):
        stream, position = self._objects[event]
        return NOT_READY if stream.done < position else 0

    def cuStreamWaitEvent(self, stream, event):
        other, position = self._objects[event]
        self.stream(stream).queue.append(partial(other.run_until, position))

    # Kernels

    def cuModuleLoadData(self, module, image):
        """A cubin cannot be run here, so its PTX is looked up in the cache that holds both."""
        newest_first = sorted(
            Path(os.environ["OPGEN_CACHE_DIR"], "cuda").glob("*.json"), key=os.path.getmtime
        )[::-1]
        for path in newest_first:
            _, text, cubin, *_ = json.loads(path.read_bytes())
            cubin = b64decode(cubin)
            if all(ctypes.string_at(image, n) == cubin[:n] for n in (64, len(cubin))):
                return self._new(module, (self.gpu, text))
        return INVALID_VALUE

    def cuModuleGetFunction(self, function, module, name):
        gpu, text = self._objects[module]
        assert f".entry {ctypes.string_at(name).decode()}(" in text
        self._new(function, (gpu, text, ptx.compiled(text)))

    def cuLaunchKernel(self, function, blocks, _y, _z, threads, _ty, _tz, _shared, stream, params):
        gpu, text, run = self._objects[function]
        blocks, threads = _int(blocks), _int(threads)
        assert gpu == self.gpu, "the kernel was loaded into another context"
        assert blocks > 0 and threads <= int(re.search(r"\.maxntid (\d+)", text)[1])
        pointers = (ctypes.c_uint64 * text.count("\t.param .u64")).from_address(params)
        values = np.array([ctypes.c_int64.from_address(p).value for p in pointers])
        chosen = np.asarray(self.choose_blocks(blocks), np.int64)

        def execute():
            mine = [(at, at + a.size) for at, a in self.allocations.items() if a.gpu == gpu]
            regions = np.array(sorted(mine))
            data = [array.ctypes.data for array in (values, chosen, regions)]
            fault = run(data[0], data[1], len(chosen), threads, data[2], len(regions))
            assert fault is None, fault.decode()

        self.launches.append((re.search(r"\.entry (\w+)", text)[1], gpu, stream, blocks))
        self.stream(stream).queue.append(execute)
