"""How each family's operations are replayed: one `Replayer` to a file, and their table. Needs no torch."""

from cudnnaudit.live.replay.families import attention, convolution, matmul, written_attention
from cudnnaudit.live.replay.families.replayer import Replayer
from cudnnaudit.model.names import ATTENTION, CONVOLUTION, MATMUL
from cudnnaudit.rules.rule import Symptom

# By an operation's family, and by the finding's symptom where that makes it part of something larger.
REPLAYERS: dict[tuple[str, Symptom | None], Replayer] = {
    (CONVOLUTION, None): convolution.REPLAYER,
    (MATMUL, None): matmul.REPLAYER,
    (MATMUL, Symptom.UNFUSED): written_attention.REPLAYER,
    (ATTENTION, None): attention.REPLAYER,
}
