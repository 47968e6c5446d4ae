"""The pictures of one explained photo: an overlay for each method, and the extra views that its model offers."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from plant_models.data.stream import Photo
from plant_models.explanations import attention
from plant_models.explanations.methods import readable
from plant_models.explanations.subject import Case
from plant_models.reporting import overlays


@dataclass(frozen=True)
class Explained:
    """Photo number `index` of `case`, with each method's raw map."""

    case: Case
    index: int
    photo: Photo
    maps: dict[str, np.ndarray]
    caption: str

    def original(self, *lines: str) -> Image.Image:
        return overlays.captioned(self.photo.display, [*lines, self.photo.path.name[-48:]])

    def heatmap_pictures(self) -> list[Image.Image]:
        return [self._overlay(method, raw) for method, raw in self.maps.items()]

    def extra_rows(self) -> dict[str, list[Image.Image]]:
        """This photo's row in each further grid: a graph's superpixels, or CBAM's gates stage by stage."""
        batch, index, display = self.case.batch, self.index, self.photo.display
        if "regions" in batch:
            regions = batch["regions"][index]
            outlined = overlays.with_boundaries(display, regions)
            joined = overlays.with_edges(outlined, regions, batch["adjacency"][index])
            row = [
                overlays.captioned(outlined, [f"{regions.max() + 1} superpixels"]),
                overlays.captioned(joined, ["their graph"]),
            ]
            return {"segmentation": row}
        stages = [_stage_panel(display, stage, *gates) for stage, gates in self._gates().items()]
        return {"stages": stages} if stages else {}

    def arrays(self) -> dict[str, np.ndarray]:
        """The maps, and the raw values behind `extra_rows`."""
        arrays = dict(self.maps)
        if "regions" in self.case.batch:
            arrays["regions"] = self.case.batch["regions"][self.index]
        if self._shows("edges"):
            count = int(self.case.batch["present"][self.index].sum())
            arrays["edge-attention"] = attention.edge_attention(self.case)[self.index, :count, :count]
        for stage, (spatial, channel) in self._gates().items():
            arrays |= {f"spatial-gate{stage}": spatial, f"channel-gate{stage}": channel}
        return arrays

    def _overlay(self, method: str, raw: np.ndarray) -> Image.Image:
        picture = overlays.overlay(self.photo.display, readable(raw, method))
        if method == "attention" and self._shows("edges"):
            weights = attention.edge_attention(self.case)[self.index]
            picture = overlays.with_edges(picture, self.case.batch["regions"][self.index], weights)
        return overlays.captioned(
            picture, [self.caption, method if raw.max() > 0 else f"{method}: no place counts for this class"]
        )

    def _gates(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Each stage's spatial and channel gate."""
        if not self._shows("gates"):
            return {}
        pairs = zip(attention.spatial_gates(self.case), attention.channel_gates(self.case), strict=True)
        return {stage: (spatial[self.index], channel[self.index]) for stage, (spatial, channel) in enumerate(pairs, 1)}

    def _shows(self, attention_kind: str) -> bool:
        return "attention" in self.maps and self.case.subject.architecture.attention_kind == attention_kind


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
