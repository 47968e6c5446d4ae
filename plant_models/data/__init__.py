"""From photos and labels to batches."""
