"""`lunglens serve`: a viewer, an HTTP API and a DICOM node on one worklist."""
