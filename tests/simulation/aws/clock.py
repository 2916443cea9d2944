"""A virtual clock.

Each simulated process has a thread, but only one runs at a time, so runs are deterministic.
"""

import heapq
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace
from unittest import mock

from throttle_doctor.aws import attribution, owners, rate_limiter


class _ProcessState(threading.local):
    task_time = None  # virtual time of the pool task that this thread is running, if any


class VirtualClock:
    """A discrete-event scheduler. Times are in seconds since the Unix epoch."""

    def __init__(self, start, end):
        self.now, self.end = start, end
        self._scheduled_actions, self._sequence = [], count()
        self._scheduler_lock = _create_acquired_lock()
        self._process = _ProcessState()

    def schedule_at(self, time, action):
        heapq.heappush(self._scheduled_actions, (max(time, self.now), next(self._sequence), action))

    def schedule_after(self, seconds, action):
        self.schedule_at(self.now + seconds, action)

    def schedule_every(self, seconds, action, initial_delay):
        def run_and_reschedule():
            if self.now < self.end:
                self.schedule_after(seconds, run_and_reschedule)
                action()

        self.schedule_after(initial_delay, run_and_reschedule)

    def run_until_idle(self):
        """Run scheduled actions until `end`, then until all started work has finished."""
        while self._scheduled_actions:
            self.now, _, action = heapq.heappop(self._scheduled_actions)
            action()

    def start_process(self, function):
        """Schedule `function` as a simulated process, which may call `sleep`."""

        def run_process():
            try:
                function()
            except Exception as error:
                self.schedule_at(self.now, partial(_raise_error, error))  # re-raise from `run_until_idle`
            finally:
                self._scheduler_lock.release()

        self.schedule_at(
            self.now, lambda: self._switch_to_process(threading.Thread(target=run_process, daemon=True).start)
        )

    @property
    def process_time(self):
        return self._process.task_time or self.now

    def sleep(self, seconds):
        self._sleep_until(self.process_time + seconds)

    def _sleep_until(self, time):
        if time <= self.process_time:
            return
        if self._process.task_time:
            self._process.task_time = time
        elif not self._scheduled_actions or time < self._scheduled_actions[0][0]:
            self.now = time
        else:
            wakeup_lock = _create_acquired_lock()
            self.schedule_at(time, lambda: self._switch_to_process(wakeup_lock.release))
            self._scheduler_lock.release()
            wakeup_lock.acquire()

    def _switch_to_process(self, resume):
        resume()
        self._scheduler_lock.acquire()

    @contextmanager
    def patch_time_and_pools(self):
        """Patch sleep, monotonic time and thread pools to use this clock.

        A pool's tasks run sequentially, but concurrently in virtual time.
        """
        process, clock = self._process, self

        class VirtualFuture(Future):
            def result(self, timeout=None):
                if timeout is not None and self.end_time > clock.process_time + timeout:
                    clock.sleep(timeout)
                    raise TimeoutError
                clock._sleep_until(self.end_time)
                return super().result()

        def submit(pool, function, *args, **kwargs):
            task, outer_task_time = VirtualFuture(), process.task_time
            process.task_time = self.process_time
            try:
                task.set_result(function(*args, **kwargs))
            except Exception as error:
                task.set_exception(error)
            finally:
                task.end_time, process.task_time = process.task_time, outer_task_time
            pool.end_time = max(task.end_time, getattr(pool, "end_time", 0))
            return task

        def stop_pool(pool, wait=True, **_):
            if wait:
                self._sleep_until(getattr(pool, "end_time", 0))

        def get_monotonic_time():
            return self.process_time

        submit_in_background = partial(submit, SimpleNamespace())  # a pool that is never joined
        with (
            mock.patch.multiple(
                attribution, run_in_background=submit_in_background, monotonic=get_monotonic_time
            ),
            mock.patch.multiple(owners, run_in_background=submit_in_background, monotonic=get_monotonic_time),
            mock.patch.multiple(rate_limiter, sleep=self.sleep, monotonic=get_monotonic_time),
            mock.patch.multiple(ThreadPoolExecutor, submit=submit, shutdown=stop_pool),
            mock.patch("time.sleep", self.sleep),
        ):
            yield


def _raise_error(error):
    raise error


def _create_acquired_lock():
    lock = threading.Lock()
    lock.acquire()
    return lock
