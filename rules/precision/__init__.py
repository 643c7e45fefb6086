"""What goes wrong when the engine computes in float16. These rules need `--precision fp16`."""
