"""From answers for photos to incidence and mean severity for each plot, with intervals."""
