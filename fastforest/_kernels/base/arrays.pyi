import threading

HAS_AVX2: bool
WORKER: threading.local

class Cancel:
    def set(self) -> None: ...
    def is_set(self) -> bool: ...
