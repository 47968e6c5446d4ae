"""The evidence map of a network with an evidence head: the very scores that its logits are pooled from."""

import numpy as np

from plant_models.architectures.layers import Tensor
from plant_models.explanations.explainer import ExplainedModel, Explainer, ForwardPass, Traced


class Evidence(Explainer):
    @classmethod
    def fits(cls, model: ExplainedModel) -> bool:
        return model.spec.evidence_layer is not None

    def trace(self, forward: ForwardPass) -> Tensor:
        return self.model.graph.output_of(str(self.model.spec.evidence_layer), forward.values)

    def heatmaps(self, traced: Traced) -> np.ndarray:
        return self.model.on_pixels(traced.values[np.arange(len(traced.targets)), :, traced.targets], traced.batch)
