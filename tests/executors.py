"""Executors that run in this process, but pass only what can be pickled."""

import pickle
import random
import threading
from concurrent.futures import Executor, Future


class Shuffling(Executor):
    """Ends its tasks in a random order, and records what travelled.

    `meddle(order, run)` stands between it and its worker.
    """

    def __init__(self, workers=2, meddle=lambda order, run: run(order), seed=0):
        self._max_workers, self._meddle, self._random = workers, meddle, random.Random(seed)
        self._waiting, self._lock = [], threading.Lock()
        self.sizes, self.most_waiting = [], 0

    def submit(self, function, order):
        future, sent = Future(), pickle.dumps((function, order))
        self.sizes.append(len(sent))
        self._waiting.append((future, sent))
        self.most_waiting = max(self.most_waiting, len(self._waiting))
        threading.Timer(0.001, self._end_one).start()
        return future

    def _end_one(self):
        with self._lock:
            future, sent = self._waiting.pop(self._random.randrange(len(self._waiting)))
            if future.set_running_or_notify_cancel():
                function, order = pickle.loads(sent)
                try:
                    future.set_result(pickle.loads(pickle.dumps(self._meddle(order, function))))
                except Exception as error:
                    future.set_exception(error)
