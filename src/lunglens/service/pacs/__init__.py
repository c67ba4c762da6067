"""The DICOM node: receiving films, and sending results."""
