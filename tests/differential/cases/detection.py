import numpy as np
import paddle
from paddle.vision import ops
from sketch import PIR, case, protobuf_case

VARIANCES = [0.1, 0.1, 0.2, 0.2]


@case
def prior_boxes(t):
    features, image = t.floats("1 1 a b"), t.floats("1 1 h w")
    for steps, largest in [([0.0, 0.0], [5.0, 7.0]), ([2.0, 3.0], None)]:
        yield ops.prior_box(
            features,
            image,
            [2.0, 4.0],
            largest,
            [1.0, 2.0, 0.5, 3.0],
            VARIANCES,
            t.flag(),
            t.flag(),
            steps,
            0.4,
            t.flag(),
        )


@case
def box_coding(t):
    priors, normalized = t.boxes("d 4"), t.flag()
    for variance in [VARIANCES, t.floats("d 4", 0.1, 1)]:
        yield ops.box_coder(priors, variance, t.boxes("a 4"), "encode_center_size", normalized)
        for axis, shape in enumerate(["a d 4", "d a 4"]):
            yield ops.box_coder(
                priors, variance, t.floats(shape), "decode_center_size", normalized, axis
            )


@case
def yolo_boxes(t):
    for aware in [False, True]:
        x, size = t.floats(f"n {16 + 2 * aware} a b"), t.integers("n 2", 50, 99, "int32")
        options = {"scale_x_y": t.pick(1.0, 1.2), "iou_aware": aware, "iou_aware_factor": 0.4}
        yield ops.yolo_box(x, size, [10, 13, 16, 30], 3, 0.3, 8, t.flag(), **options)


@protobuf_case
def first_box_operators(t):
    features, image = t.floats("1 1 a b"), t.floats("1 1 40 50")
    options = {
        "anchor_sizes": [32.0, 64.0],
        "aspect_ratios": [0.5, 1.0, 2.0],
        "stride": [8.0, 16.0],
    }
    yield t.op(
        "anchor_generator", {"Input": features}, "Anchors Variances", variances=VARIANCES, **options
    )
    options = {"fixed_sizes": [8.0, 16.0], "fixed_ratios": [1.0, 2.0], "densities": [2, 1]}
    options |= {"variances": VARIANCES, "clip": t.flag(), "flatten_to_2d": t.flag()}
    yield t.op(
        "density_prior_box", {"Input": features, "Image": image}, "Boxes Variances", **options
    )
    yield t.op(
        "iou_similarity", {"X": t.boxes("a 4"), "Y": t.boxes("w 4")}, box_normalized=t.flag()
    )
    info = t.input(
        "n 3", "float32", lambda size, _: t.random.uniform([20, 20, 0.5], [30, 30, 2], size)
    )
    yield t.op("box_clip", {"Input": t.boxes("r 3 4"), "ImInfo": info}, "Output")


def limits(t, threshold):
    return {
        "score_threshold": threshold,
        "nms_top_k": t.pick(-1, 12),
        "keep_top_k": t.pick(-1, 9),
        "nms_threshold": t.pick(0.2, 0.6),
        "normalized": t.flag(),
        "nms_eta": t.pick(1.0, 0.9),
        "background_label": t.pick(-1, 0),
    }


@case
def multiclass_suppression(t):
    shared = t.boxes("n 20 4"), t.floats("n 3 20", 0, 1), None
    by_class = t.boxes("20 3 4"), t.floats("20 3", 0, 1), t.given([12, 8], "int32")
    for inputs, threshold in [(shared, 0.3), (by_class, 0.3), (shared, 2.0)]:
        if PIR:
            yield paddle._C_ops.multiclass_nms3(*inputs, *limits(t, threshold).values())
            continue
        slots = zip(["BBoxes", "Scores", "RoisNum"], inputs, strict=True)
        inputs = {slot: value for slot, value in slots if value is not None}
        yield t.op(
            "multiclass_nms3", inputs, "Out Index:int32 NmsRoisNum:int32", **limits(t, threshold)
        )


@protobuf_case
def first_multiclass_suppression(t):
    shared = {"BBoxes": t.boxes("n 20 4"), "Scores": t.floats("n 3 20", 0, 1)}
    by_class = {"BBoxes": t.boxes("r 3 4"), "Scores": t.floats("r 3", 0, 1)}
    for inputs, threshold in [(shared, 0.3), (by_class, 0.01), (shared, 2.0)]:
        yield t.op("multiclass_nms", inputs, **limits(t, threshold))
    yield t.op("multiclass_nms2", shared, "Out Index:int32", **limits(t, 0.3))


@case
def other_suppression(t):
    boxes, scores = t.boxes("n 20 4"), t.floats("n 3 20", 0, 1)
    for gaussian in [False, True]:
        options = {"background_label": t.pick(-1, 0), "normalized": t.flag(), "return_index": True}
        yield ops.matrix_nms(
            boxes, scores, 0.2, 0.3, t.pick(-1, 9), t.pick(-1, 12), gaussian, 1.5, **options
        )
    yield ops.nms(t.boxes("30 4"), 0.3)


@case
def proposals(t):
    scores, deltas = t.floats("2 3 4 5", 0, 1), t.floats("2 12 4 5", -1, 1)
    anchors, variances = t.boxes("4 5 3 4"), t.floats("4 5 3 4", 0.5, 1)
    for smallest in [4.0, 500.0]:
        sizes = t.floats("2 2", 30, 40)
        yield ops.generate_proposals(
            scores, deltas, sizes, anchors, variances, 40, 15, 0.5, smallest, 1.0, t.flag(), True
        )
    if not PIR:
        info = t.given([[30, 35, 1.5], [40, 32, 0.8]], "float32")
        inputs = {"Scores": scores, "BboxDeltas": deltas, "ImInfo": info, "Anchors": anchors}
        options = {"pre_nms_topN": 40, "post_nms_topN": 15, "nms_thresh": 0.5, "min_size": 4.0}
        yield t.op(
            "generate_proposals",
            inputs | {"Variances": variances},
            "RpnRois RpnRoiProbs",
            eta=1.0,
            **options,
        )


@case
def pyramid_levels(t):
    boxes, counts = t.boxes("20 4", 400), t.given([12, 8], "int32")
    yield ops.distribute_fpn_proposals(boxes, 2, 4, 3, 64, t.flag(), counts)
    levels, scores = [boxes, t.boxes("20 4")], [t.floats("20 1"), t.floats("20 1")]
    if PIR:
        yield paddle._C_ops.collect_fpn_proposals(levels, scores, [counts, counts], 15)
    else:
        inputs = {
            "MultiLevelRois": levels,
            "MultiLevelScores": scores,
            "MultiLevelRoIsNum": [counts, counts],
        }
        yield t.op("collect_fpn_proposals", inputs, "FpnRois RoisNum:int32", post_nms_topN=15)


@case
def region_pooling(t):
    x, boxes, counts = (
        t.floats("3 4 h w"),
        t.boxes("7 4", 30) - 3,
        t.given(np.int32([3, 0, 4]), "int32"),
    )
    for samples in [-1, 2]:
        yield ops.roi_align(x, boxes, counts, (2, 3), 0.5, samples, t.flag())
    yield ops.roi_pool(x, boxes, counts, (3, 2), 0.5)
