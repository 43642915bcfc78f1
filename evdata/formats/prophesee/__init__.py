"""Prophesee's RAW, DAT and HDF5 files, and the encodings in them."""
