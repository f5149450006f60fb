"""What checking and timing one workload has found."""

import statistics
from dataclasses import dataclass, field

REFERENCE = "onnxruntime"
EAGER, INDUCTOR = ATEN_PEERS = "eager", "inductor"
# The peers that are not plait itself.
RIVALS = (REFERENCE, "openvino", "openvino-f32", "torch", *ATEN_PEERS)


@dataclass
class Result:
    failure: str | None = None
    compile_seconds: float | None = None
    kernels: int | None = None
    error: float | None = None  # The largest, over all outputs and inputs.
    peers_errors: dict[str, float] = field(default_factory=dict)  # Likewise, on the timed inputs.
    remark: str = ""
    seconds: dict[str, list[float]] = field(default_factory=dict)  # By side, in each round.
    megabytes: list[float] = field(default_factory=list)  # plait's, and the reference's.

    def speed_ups(self, peer: str) -> list[float]:
        """One for each round; none if the peer did not run."""
        pairs = zip(self.seconds.get("plait", []), self.seconds.get(peer, []), strict=False)
        return [theirs / ours for ours, theirs in pairs]

    def least_speed_up(self) -> float | None:
        """The median over the rounds, against the fastest peer."""
        ratios = [statistics.median(some) for peer in RIVALS if (some := self.speed_ups(peer))]
        return min(ratios, default=None)
