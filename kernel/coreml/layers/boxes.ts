// The layers of object detectors.

import { reshape } from "../../ops/shapes/views.js";
import { SAMPLING_MODES } from "./images.js";
import { call, listOr, type Layer } from "./layer.js";

const BOX_MODES = [
  "corners_height_first",
  "corners_width_first",
  "center_size_height_first",
  "center_size_width_first",
];

export const BOX_LAYERS: Record<string, Layer> = {
  cropResize: (p) => {
    const [height, width] = listOr(p, "targetSize", [1, 1]);
    const settings = {
      target_height: height,
      target_width: width,
      normalized_coordinates: p.flag("normalizedCoordinates"),
      spatial_scale: p.number("spatialScale") || 1,
      sampling_mode: p.child("mode").member("samplingMethod", SAMPLING_MODES),
      box_coordinate_mode: p.child("boxIndicesMode").member("boxMode", BOX_MODES),
    };
    return (a) =>
      call(a, "crop_resize", { ...settings, x: reshape(a.x, [-1, ...a.x.shape.slice(-3)]), roi: a.item("y") });
  },
  NonMaximumSuppression: (p) => (a) => {
    const [boxes, scores, overlap, leastScore, most] = a.items("values");
    return call(a, "non_maximum_suppression", {
      boxes,
      scores,
      iou_threshold: overlap ?? p.number("iouThreshold"),
      score_threshold: leastScore ?? p.number("scoreThreshold"),
      max_boxes: most ?? p.number("maxBoxes"),
      per_class_suppression: p.flag("perClassSuppression"),
    });
  },
};
