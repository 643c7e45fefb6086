"""What TensorRT refuses of the operators that it has, as rows of data, by family."""
