"""Why a photo is `unsure`, as the `reason` column has it, and in a sentence with the advice that can help."""

TOO_DARK = "too dark"
TOO_BLURRED = "too blurred"
NOT_THIS_CROP = "no leaf or another crop"
NEW_CONDITIONS = "new conditions"
UNKNOWN_DISEASE = "unknown disease"
TOO_CLOSE = "too close to call"

EXPLANATIONS = {
    TOO_DARK: "The photo is too dark. Take it again in more light.",
    TOO_BLURRED: "The photo is too blurred. Take it again with the leaf in focus.",
    NOT_THIS_CROP: "This is not like any leaf that the model learned from. It may be another crop, or no leaf at all.",
    NEW_CONDITIONS: (
        "The model was not trained on photos like this one. If it shows the same crop, from another field, light or "
        "camera, have the leaf checked, and add such photos to the model's training."
    ),
    UNKNOWN_DISEASE: "These signs are new to the model, so this may be another disease. Have the leaf checked.",
    TOO_CLOSE: "Two diagnoses are too close to tell apart. Try a closer photo of the signs, or have the leaf checked.",
}
# An export gives a reason as its place here, so new ones go at the end.
REASONS = ("", *EXPLANATIONS)


def guesses(probabilities: dict[str, float]) -> str:
    """The two most probable classes of an unsure photo, marked as what they are."""
    best = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:2]
    return f"Only guesses: {', '.join(f'{name} ({min(probabilities[name], 0.99):.0%})' for name in best)}."
