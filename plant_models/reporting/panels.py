"""The pictures of one explained photo: an overlay for each method, and the extra views that its model offers."""

import numpy as np
from PIL import Image

from plant_models.explanations import attention
from plant_models.explanations.methods import readable
from plant_models.explanations.subject import Case
from plant_models.reporting import overlays


def method_panel(case: Case, index: int, photo: np.ndarray, method: str, raw: np.ndarray, verdict: str) -> Image.Image:
    picture = overlays.overlay(photo, readable(raw, method))
    if method == "attention" and case.subject.architecture.attention_kind == "edges":
        picture = overlays.with_edges(picture, case.batch["regions"][index], attention.edge_attention(case)[index])
    return overlays.captioned(
        picture, [verdict, method if raw.max() > 0 else f"{method}: no place counts for this class"]
    )


def extra_rows(case: Case, index: int, photo: np.ndarray) -> dict[str, list[Image.Image]]:
    """This photo's row in each further grid: a graph's superpixels, or CBAM's gates stage by stage."""
    if "regions" in case.batch:
        regions = case.batch["regions"][index]
        outlined = overlays.with_boundaries(photo, regions)
        joined = overlays.with_edges(outlined, regions, case.batch["adjacency"][index])
        return {
            "segmentation": [
                overlays.captioned(outlined, [f"{regions.max() + 1} superpixels"]),
                overlays.captioned(joined, ["their graph"]),
            ]
        }
    if not _shows_gates(case):
        return {}
    stages = enumerate(zip(attention.spatial_gates(case), attention.channel_gates(case), strict=True), 1)
    return {
        "stages": [_stage_panel(photo, stage, spatial[index], channel[index]) for stage, (spatial, channel) in stages]
    }


def extra_arrays(case: Case, index: int) -> dict[str, np.ndarray]:
    """The raw values behind `extra_rows`."""
    if "regions" in case.batch:
        arrays = {"regions": case.batch["regions"][index]}
        if "attention" in case.methods:
            count = int(case.batch["present"][index].sum())
            arrays["edge-attention"] = attention.edge_attention(case)[index, :count, :count]
        return arrays
    if not _shows_gates(case):
        return {}
    kinds = {"spatial": attention.spatial_gates(case), "channel": attention.channel_gates(case)}
    return {f"{kind}-gate{stage}": gate[index] for kind, gates in kinds.items() for stage, gate in enumerate(gates, 1)}


def _shows_gates(case: Case) -> bool:
    return "attention" in case.methods and case.subject.architecture.attention_kind == "gates"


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
