"""Runs builds and trials on the workers of a Dask cluster, which share no files with the client."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from cotune.errors import CotuneError, InputError
from cotune.fingerprint import installation_digest

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 15
NO_WORKERS_SECONDS = 60
_POLL_SECONDS = 1
# Generating Verilog changes state that a process's threads share.
_ONE_JOB_AT_A_TIME = threading.Lock()


class Cluster:
    """A connection to a scheduler. It gives a lost worker's jobs to the others."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise CotuneError("--cluster needs Dask: `pip install 'cotune[cluster]'`") from error
        if not address.strip():  # Dask would start a cluster of its own
            raise InputError("--cluster is empty; give an address such as tcp://HOST:8786")
        self._address = address
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except ValueError as error:
            raise InputError(f"--cluster {address!r} is no address: {error}") from error
        except OSError as error:
            raise CotuneError(f"no Dask scheduler answers at {address}: {error}") from error

    def as_completed(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result]]:
        import distributed

        digest = installation_digest()
        with warnings.catch_warnings(action="ignore"):  # of large jobs, which weights make
            pending = {
                self._client.submit(_run, _Job(digest, function, item), pure=False): index
                for index, item in enumerate(items)
            }
        try:
            while pending:
                for future in self._wait(list(pending)):
                    yield pending[future], future.result()
                    del pending[future]
        except distributed.KilledWorker as error:
            raise CotuneError(
                f"one job ended several workers at {self._address}; they may lack memory"
            ) from error
        except (distributed.CancelledError, OSError) as error:
            if self._client.status == "running":
                raise
            raise CotuneError(f"the scheduler at {self._address} is gone") from error
        finally:
            for future in pending:
                future.release()

    def close(self) -> None:
        self._client.close()

    def _wait(self, futures: list[Any]) -> set[Any]:
        """Those that are done, once any is."""
        import distributed

        last_worker_seen = time.monotonic()
        while time.monotonic() - last_worker_seen < NO_WORKERS_SECONDS:
            try:
                with self._client.as_current():
                    return distributed.wait(futures, _POLL_SECONDS, "FIRST_COMPLETED").done
            except TimeoutError:
                if self._client.nthreads():
                    last_worker_seen = time.monotonic()
        raise CotuneError(
            f"the scheduler at {self._address} has had no worker for {NO_WORKERS_SECONDS} s"
        )


class _Job:
    """Opaque to Dask, which would otherwise search every tuple and dataclass for its own keys."""

    def __init__(self, digest: str, function: Callable[[Any], Any], item: object) -> None:
        self.digest, self.function, self.item = digest, function, item


def _run(job: _Job) -> Any:
    if job.digest != installation_digest():
        raise CotuneError(
            "a worker has another version of cotune, Amaranth or zig than this machine, so its "
            "figures would not be comparable. Install the same on every machine."
        )
    with _ONE_JOB_AT_A_TIME:
        return job.function(job.item)
