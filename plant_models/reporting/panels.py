"""The pictures of one explained photo: an overlay for each method, and the extra views that its model offers."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from plant_models.data.stream import Photo
from plant_models.explanations.explainer import Explanations
from plant_models.explanations.methods import readable
from plant_models.inputs import NODE_MASK
from plant_models.reporting import overlays


@dataclass(frozen=True)
class Explained:
    """Photo number `index` of a batch that was explained."""

    explanations: Explanations
    index: int
    photo: Photo
    caption: str

    def original(self, *lines: str) -> Image.Image:
        return overlays.captioned(self.photo.display, [*lines, self.photo.path.name[-48:]])

    def heatmap_pictures(self) -> list[Image.Image]:
        arrays = self.arrays()
        return [self._overlay(method, arrays) for method in self.explanations.maps]

    def extra_rows(self) -> dict[str, list[Image.Image]]:
        """This photo's row in each further grid: a graph's superpixels, or CBAM's gates stage by stage."""
        arrays, display = self.arrays(), self.photo.display
        if (regions := arrays.get("regions")) is not None:
            outlined = overlays.with_boundaries(display, regions)
            joined = overlays.with_edges(outlined, regions, self.explanations.batch["adjacency"][self.index])
            row = [
                overlays.captioned(outlined, [f"{regions.max() + 1} superpixels"]),
                overlays.captioned(joined, ["their graph"]),
            ]
            return {"segmentation": row}
        stages = [
            _stage_panel(display, stage, arrays[f"spatial-gate{stage}"], arrays[f"channel-gate{stage}"])
            for stage in range(1, 1 + sum(name.startswith("spatial-gate") for name in arrays))
        ]
        return {"stages": stages} if stages else {}

    def arrays(self) -> dict[str, np.ndarray]:
        """The maps, and the raw values behind `extra_rows`."""
        batch = self.explanations.batch
        arrays = {name: each[self.index] for name, each in (self.explanations.maps | self.explanations.extras).items()}
        if "regions" in batch:
            arrays["regions"] = batch["regions"][self.index]
        if "edge-attention" in arrays:
            count = int(batch[NODE_MASK][self.index].sum())
            arrays["edge-attention"] = arrays["edge-attention"][:count, :count]
        return arrays

    def _overlay(self, method: str, arrays: dict[str, np.ndarray]) -> Image.Image:
        raw = arrays[method]
        picture = overlays.overlay(self.photo.display, readable(raw, method))
        if method == "attention" and "edge-attention" in arrays:
            picture = overlays.with_edges(picture, arrays["regions"], arrays["edge-attention"])
        meaning = "Bright places count most" if raw.max() > 0 else "No place counts for this class"
        return overlays.captioned(picture, [self.caption, f"{meaning} ({method})"])


def _stage_panel(photo: np.ndarray, stage: int, spatial: np.ndarray, channel: np.ndarray) -> Image.Image:
    """The spatial gate on the photo, above a bar for each channel's gate."""
    heights = channel[np.arange(photo.shape[1]) * len(channel) // photo.shape[1]] / channel.max()
    bars = np.where(
        (np.linspace(1.1, 0, 40)[:, None] <= heights)[..., None], np.array([70, 90, 140], np.uint8), np.uint8(255)
    )
    lines = [
        f"Stage {stage}: spatial gate {spatial.min():.2f} to {spatial.max():.2f}",
        f"{len(channel)} channel gates (bars) {channel.min():.2f} to {channel.max():.2f}",
    ]
    return overlays.captioned(np.concatenate([overlays.overlay(photo, readable(spatial, "attention")), bars]), lines)
