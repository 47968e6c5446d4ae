"""Confirming a near-duplicate: lay one photo over the other, and see whether their fine detail agrees."""

import numpy as np

from plant_models.data.signatures import Signature, orientations

MIN_AGREEMENT = 0.55
_MIN_MATCHES = 6
_MAX_DESCRIPTOR_DISTANCE = 64
_MAX_ZOOM = 2.0
_MIN_OVERLAP = 0.4
# In squared grey levels: fainter detail than this is mostly the noise of compression.
_NOISE = 1.0


def agreement_in_frame(one: Signature, other: Signature) -> float:
    """For photos that show the same frame: resized, stretched, flipped or turned by quarters."""
    import cv2

    turned = orientations(one["grey"])[np.argmax(one["hash"].astype(int) @ other["hash"][0])]
    laid = cv2.resize(np.ascontiguousarray(turned), other["grey"].shape[::-1])
    return _agreement(laid, other["grey"], np.ones_like(laid))


def agreement_by_keypoints(one: Signature, other: Signature, mirrored: bool) -> float:
    """For photos that may also be cropped, shifted, sheared or turned by any angle."""
    import cv2

    if min(len(one["points"]), len(other["points"])) < _MIN_MATCHES:
        return 0.0
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(one["descriptors"][int(mirrored)], other["descriptors"][0])
    close = [(match.queryIdx, match.trainIdx) for match in matches if match.distance <= _MAX_DESCRIPTOR_DISTANCE]
    if len(close) < _MIN_MATCHES:
        return 0.0
    ours, theirs = np.transpose(close)
    start, end = one["points"][ours], other["points"][theirs]
    # A turn and a zoom need only two good matches to be found, so they pick the matches for the full transform.
    flip = np.array([-1 if mirrored else 1, 1], np.float32)
    _, fits = cv2.estimateAffinePartial2D(start * flip, end, ransacReprojThreshold=5, maxIters=100, refineIters=0)
    if (fits := fits.ravel() > 0).sum() < _MIN_MATCHES:
        return 0.0
    transform, _ = cv2.estimateAffine2D(start[fits], end[fits], ransacReprojThreshold=2, maxIters=50)
    if transform is None or not np.isfinite(transform).all():
        return 0.0
    most, least = np.linalg.svd(transform[:, :2], compute_uv=False)
    if most > _MAX_ZOOM or least < 1 / _MAX_ZOOM:
        return 0.0
    size = other["grey"].shape[::-1]
    covered = cv2.warpAffine(np.ones_like(one["grey"]), transform, size, flags=cv2.INTER_NEAREST)
    if covered.sum() < _MIN_OVERLAP * min(covered.size, one["grey"].size * most * least):
        return 0.0
    laid = cv2.warpAffine(one["grey"], transform, size, borderMode=cv2.BORDER_REPLICATE)
    return _agreement(laid, other["grey"], covered)


def _agreement(one: np.ndarray, other: np.ndarray, covered: np.ndarray) -> float:
    """The local correlation of two aligned pictures' gradients, averaged over their spots and texture.

    Plain ground and long edges have no say, because different leaf discs share those.
    """
    import cv2

    def local(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (9, 9))[::3, ::3]

    def gradients(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1)
        return cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)

    (ax, ay), (bx, by) = gradients(one), gradients(other)
    xx, yy, xy = local(ax * ax + bx * bx), local(ay * ay + by * by), local(ax * ay + bx * by)
    energy, own = xx + yy + 1e-3, local(ax * ax + ay * ay)
    correlation = local(ax * bx + ay * by) / np.sqrt((own * (energy - own)).clip(1e-3))
    # From the structure tensor: 1 where gradients point every way, and 0 along an edge.
    isotropy = (4 * (xx * yy - xy**2) / energy**2).clip(0)
    # The leaf is usually in the middle, and a ruler, a dish or a tool's black corners around it.
    middle = np.outer(*(np.hanning(side) for side in energy.shape))
    weights = isotropy**2 * energy**2 / (energy**2 + _NOISE**2) * middle * covered[::3, ::3]
    return float((weights * correlation).sum() / max(weights.sum(), 1.0))
