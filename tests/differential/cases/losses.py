import paddle
import paddle.nn.functional as F
from sketch import case, protobuf_case


@case
def classification_losses(t):
    logits, labels = t.floats("a 5 b"), t.integers("a b", 0, 5)
    weights, rows = t.weight(5, low=0.1), t.floats("a 5")
    soft = F.softmax(t.floats("a 5"))
    for reduction in ["none", "mean", "sum"]:
        options = {"reduction": reduction, "ignore_index": 2}
        yield F.cross_entropy(logits, labels, axis=1, **options)
        yield F.cross_entropy(rows, labels[:, 0], weights, **options)
        yield F.cross_entropy(soft, labels[:, 0], use_softmax=False, **options)
        yield F.cross_entropy(rows, soft, soft_label=True, reduction=reduction)
        yield F.nll_loss(rows, labels[:, 0], weights, **options)
    yield F.nll_loss(t.floats("2 5 3 4"), t.integers("2 3 4", 0, 5), weights, 2, "none")
    yield F.softmax_with_cross_entropy(rows, labels[:, :1], return_softmax=True)
    yield F.label_smooth(soft, epsilon=0.2), F.label_smooth(soft, weights.unsqueeze(0))
    yield paddle.metric.accuracy(rows, labels[:, :1], k=2)


@case
def other_losses(t):
    x, y = t.floats("a b"), t.floats("a b")
    p, q = t.floats("a b", 0.01, 0.99), t.floats("a b", 0, 1)
    yield F.binary_cross_entropy(p, q, reduction="none"), F.log_loss(p[:, :1], q[:, :1])
    yield F.binary_cross_entropy_with_logits(x, q, reduction="none")
    yield F.binary_cross_entropy_with_logits(x, q, pos_weight=p), F.sigmoid_focal_loss(x, q)
    yield [F.kl_div(x, F.relu(y), kind) for kind in ["none", "mean", "sum", "batchmean"]]
    yield F.smooth_l1_loss(x, y, "none", 1.5)
    yield [paddle.incubate.identity_loss(x, kind) for kind in ["sum", "mean", "none"]]
    yield paddle.nn.clip._squared_l2_norm(x)


@protobuf_case
def old_losses(t):
    inputs = {"X": t.floats("a 5", 0.1, 1), "Label": t.integers("a 1", 0, 5)}
    yield t.op("cross_entropy", inputs, "Y", ignore_index=1)
    yield t.op("cross_entropy2", inputs, "Y MatchX XShape", ignore_index=1)[0]
    inputs = {"X": t.floats("a b"), "Label": t.integers("a b", 0, 3).astype("float32")}
    yield t.op("sigmoid_cross_entropy_with_logits", inputs, ignore_index=2, normalize=True)
