"""Runs trials in processes of their own, so that a crash or a hang is one more finding.

Even seeds run with a guard page after every output and temporary, and odd ones with the real
memory plan. Inputs are always guarded.
"""

import multiprocessing
import os
import signal
import traceback
from collections import Counter
from dataclasses import dataclass

import numpy as np

import plait
from differential.case import Case, FaultError
from differential.peers import Peers
from differential.shrink import shrink
from differential.trial import generate, try_case

MOST_SECONDS = 600
# Of the elements that one operator gives as outputs, each output counting the same. In a short
# campaign, the three calls of one graph may be undetermined as well.
MOST_UNDETERMINED, ONE_GRAPH = 0.05, 3


def _serve(connection, at_work, settings):
    os.environ.update(settings)
    np.seterr(all="ignore")

    def announce(who):
        at_work.value = who.encode()

    while True:
        subject, target, has_onnxruntime = connection.recv()
        tally = Counter()
        peers = Peers(tally, announce, has_onnxruntime)
        fault = None
        try:
            if isinstance(subject, Case):
                try_case(subject, target, tally)
            else:
                case = generate(subject, peers)
                connection.send(case)
                is_valid = try_case(case, target, tally, peers)
                tally["graphs" if is_valid else "graphs that proved invalid"] += 1
                tally["nodes"] += len(case.nodes)
        except FaultError as error:
            fault = error
        except plait.Error as error:
            fault = FaultError(f"{type(error).__name__} from the evaluator", str(error))
        except Exception:
            fault = FaultError("error in the tester", traceback.format_exc())
        connection.send((fault, tally))


class Worker:
    def __init__(self, settings):
        self.settings, self.process = settings, None

    def _start(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["differential.campaign"])
        self.connection, theirs = context.Pipe()
        self.at_work = context.RawArray("c", 16)
        arguments = (theirs, self.at_work, self.settings)
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        self.process.start()
        theirs.close()

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
        self.process = None

    def ask(self, subject, target, has_onnxruntime=True):
        """For a seed or a case: the case if it got so far, any fault, and the counts."""
        if self.process is None:
            self._start()
        self.connection.send((subject, target, has_onnxruntime))
        case, kind = None, "hang"
        try:
            while self.connection.poll(MOST_SECONDS):
                reply = self.connection.recv()
                if not isinstance(reply, Case):
                    return case, *reply
                case = reply
        except (EOFError, ConnectionError):
            self.process.join()
            kind = "crash"
        status, culprit = self.process.exitcode or 0, self.at_work.value
        self.stop()
        if culprit == b"onnxruntime":
            case, fault, tally = self.ask(subject, target, has_onnxruntime=False)
            return case, fault, tally + Counter({"graphs that crashed onnxruntime": 1})
        return case, FaultError(kind, signal.strsignal(-status) if status < 0 else ""), Counter()


@dataclass
class Finding:
    seed: int
    fault: FaultError
    case: Case | None

    def __str__(self):
        return f"Seed {self.seed}: {self.fault.kind}\n{self.fault.detail}\n{self.case or ''}"


class Campaign:
    def __init__(self, target, settings=None, shrinks=True):
        self.target, self.shrinks, self.tally = target, shrinks, Counter()
        guards = [{"PLAIT_GUARD_PAGES": "1"}, {}]
        self.workers = [Worker((settings or {}) | each) for each in guards]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.stop()

    def operators(self):
        return [key[1] for key in self.tally if key[0] == "steps"]

    def hardly_tested(self):
        """The operators whose results were excused too often, and the share that was."""
        counts = {
            name: (self.tally["undetermined", name], self.tally["results", name])
            for name in self.operators()
        }
        return {
            name: excused / results
            for name, (excused, results) in counts.items()
            if excused > MOST_UNDETERMINED * results + ONE_GRAPH
        }

    def try_seed(self, seed):
        """A Finding, or None if all is well."""
        worker = self.workers[seed % 2]
        case, fault, tally = worker.ask(seed, self.target)
        if fault is not None and "out of memory" in fault.detail and seed % 2 == 0:
            # A long loop has used up the system's mappings, at four for each guarded buffer.
            worker = self.workers[1]
            case, fault, tally = worker.ask(seed, self.target)
        self.tally += tally
        if fault is None:
            return None
        if case is None or fault.kind.startswith(("disputed", "error in")):
            return Finding(seed, fault, None)
        finding = Finding(seed, fault, case)

        def fails(other):
            _, again, _ = worker.ask(other, self.target)
            if again is None or again.kind != fault.kind:
                return False
            finding.fault = again
            return True

        if self.shrinks and fault.kind != "hang":
            finding.case = shrink(case, fails)
        return finding
