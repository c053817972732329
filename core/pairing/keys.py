"""The key exchange: SPAKE2 with key confirmation, and no I/O."""

import hmac
from dataclasses import dataclass

from spake2 import SPAKE2_A, SPAKE2_B

from .peers import Side, other_side


@dataclass(frozen=True)
class Keys:
    side: Side
    shared: bytes

    def _derive(self, purpose: str, side: Side) -> bytes:
        return hmac.digest(self.shared, f"unhang {purpose} {side}".encode(), "sha256")

    @property
    def proof(self) -> bytes:
        return self._derive("proof", self.side)

    def accepts(self, proof: bytes) -> bool:
        return hmac.compare_digest(proof, self._derive("proof", other_side(self.side)))

    @property
    def sending(self) -> bytes:
        return self._derive("traffic", self.side)

    @property
    def receiving(self) -> bytes:
        return self._derive("traffic", other_side(self.side))


class Exchange:
    """Send `offer`, and give the other side's to `finish`."""

    def __init__(self, side: Side, secret: bytes) -> None:
        self._side = side
        role = SPAKE2_A if side == "host" else SPAKE2_B
        self._spake = role(secret, idA=b"unhang host", idB=b"unhang join")
        self.offer: bytes = self._spake.start()

    def finish(self, offer: bytes) -> Keys:
        try:
            return Keys(self._side, self._spake.finish(offer))
        except Exception as error:  # spake2 has no common base class for a malformed offer
            raise ValueError("not a key offer") from error
