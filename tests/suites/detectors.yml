# Small configurations of PaddleDetection's architectures.
ppyolo:
  architecture: YOLOv3
  YOLOv3: {backbone: ResNet, neck: PPYOLOFPN, yolo_head: YOLOv3Head, post_process: BBoxPostProcess}
  ResNet: {depth: 18, variant: d, return_idx: [1, 2, 3], dcn_v2_stages: [3], freeze_norm: false}
  PPYOLOFPN: {coord_conv: true, spp: true}
  YOLOv3Head: {iou_aware: true, loss: YOLOv3Loss}
  BBoxPostProcess:
    decode: {name: YOLOBox, conf_thresh: 0.01, downsample_ratio: 32, scale_x_y: 1.05}
    nms: {name: MatrixNMS, keep_top_k: 100, score_threshold: 0.3, post_threshold: 0.01, nms_top_k: -1}
centernet:
  architecture: CenterNet
  CenterNet: {backbone: DLA, neck: CenterNetDLAFPN, head: CenterNetHead, post_process: CenterNetPostProcess}
  CenterNetDLAFPN: {down_ratio: 4}
  CenterNetPostProcess: {max_per_img: 50}
