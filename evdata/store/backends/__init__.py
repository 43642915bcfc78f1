"""The places where a dataset can lie, each as a `Storage`."""
