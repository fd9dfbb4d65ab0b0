"""XRT's Python binding, which PYNQ 3.1 calls, over the library that xrt.c makes."""

import ctypes
import os
from types import SimpleNamespace

_library = ctypes.CDLL(f"{os.environ.get('XILINX_XRT')}/lib/libxrt_core.so")
_library.xclMapBO.restype = ctypes.c_void_p

xclBOSyncDirection = SimpleNamespace(XCL_BO_SYNC_BO_TO_DEVICE=0, XCL_BO_SYNC_BO_FROM_DEVICE=1)


class _Names:
    def __getattr__(self, name):
        return name


xrt_info_device = _Names()


def device(index):
    return SimpleNamespace(get_info=str, load_xclbin=os.stat)


class bo:
    flags = _Names()

    def __init__(self, device, size, flags, bank):
        self._properties = (ctypes.c_uint64 * 3)()
        if _library.xclAllocBO(None, ctypes.c_size_t(size)) < 0:
            raise MemoryError("the pool is too small")
        _library.xclGetBOProperties(None, 0, self._properties)

    def __del__(self):
        if self.size():
            _library.xclFreeBO()

    def size(self):
        return self._properties[1]

    def address(self):
        return self._properties[2]

    def map(self):
        return memoryview((ctypes.c_char * self.size()).from_address(_library.xclMapBO()))

    def sync(self, direction):
        if _library.xclSyncBO(None, 0, direction, ctypes.c_size_t(self.size()), ctypes.c_size_t(0)):
            raise OSError("the buffer cannot be synchronised")
