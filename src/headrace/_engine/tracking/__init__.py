"""The object graph that modules, checkpoints and Keras share."""
