"""AdaSDBO on MNIST in other frameworks, as fast as we can make it there."""
