"""The same job and the same blow, under plain torchrun and under unhang."""
