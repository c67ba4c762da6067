"""Results as DICOM objects in the film's own study. Needs the `serve` extra."""
